/* A buffered byte stream on the event loop, plain or under TLS. Any callback may free it. */
#pragma once

#include "lib/net/key.h"
#include "lib/util/buf.h"
#include "lib/util/loop.h"

struct conn;

struct conn_ops {
    /* The TLS handshake is over. Nothing is read until conn_read(), so check conn_peer() first. */
    void (*secured)(void *arg, struct conn *c);

    /* conn_in() has grown. Take from it what can be used. */
    void (*input)(void *arg, struct conn *c);

    /* Optional: everything in conn_out() was written. */
    void (*drained)(void *arg, struct conn *c);

    /* The stream is over, and the owner frees it. ERRNUM is 0 for end of file, and EPROTO for a
     * TLS failure. */
    void (*closed)(void *arg, struct conn *c, int errnum);
};

/* Both own FD, which is non-blocking and connected. A plain stream starts to read at once. A TLS
 * peer may send only a few kilobytes before its handshake ends; the deadline is the owner's. */
struct conn *conn_plain(struct loop *loop, int fd, const struct conn_ops *ops, void *arg);
struct conn *conn_tls(struct loop *loop, int fd, struct key *key, bool server,
                      const struct conn_ops *ops, void *arg);

/* Accepts NULL. Unsent output is dropped. */
void conn_free(struct conn *c);

/* Frees C once its output is sent and the peer has closed too, or after TIMEOUT_MS, and then
 * calls DONE, which may be NULL. No other callback is made. */
void conn_close(struct conn *c, uint64_t timeout_ms, void (*done)(void *arg), void *arg);

/* Gives C to a new owner, whose input() is called soon if input is waiting. */
void conn_hand_over(struct conn *c, const struct conn_ops *ops, void *arg);

/* Starts or pauses reading. */
void conn_read(struct conn *c, bool on);

struct buf *conn_in(struct conn *c);

/* What is added here is written later in this turn of the loop, together. */
struct buf *conn_out(struct conn *c);
size_t conn_queued(const struct conn *c);

/* As buf_add() to conn_out(), but bulk data is encrypted or sent from where it lies. What a plain
 * stream sends at once causes no drained(). */
void conn_write(struct conn *c, const char *data, size_t len);

/* Writes now what the socket will take, for last words before conn_free(). */
void conn_flush(struct conn *c);

/* Gives back buffer memory that is not in use. */
void conn_trim(struct conn *c);

int conn_fd(const struct conn *c);
struct ssl_st *conn_session(const struct conn *c);
const struct fingerprint *conn_peer(const struct conn *c);
