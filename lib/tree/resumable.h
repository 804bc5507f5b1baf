/* One end of the stream between a farm and a gateway, or between a guest and a leader. It outlives
 * its connection: on the next one, whatever was on its way is sent again, and nothing arrives
 * twice.
 */
#pragma once

#include "lib/job/settings.h"
#include "lib/net/conn.h"
#include "lib/wire/wire.h"

struct resumable;

/* None may free the resumable stream. */
struct resumable_ops {
    void (*farm_msg)(void *arg, qt_farm_msg *farm_msg);

    /* The connection is gone. WHY is NULL if the other end has left for good. */
    void (*broken)(void *arg, const char *why);

    /* Optional: the backlog may have shrunk. */
    void (*room)(void *arg);

    /* In place of farm_msg(), for a stream of plain bytes. */
    void (*bytes)(void *arg, const char *data, size_t len);
};

/* S gives the heartbeat and the limit on silence. NULL, for a local socket, gives neither. */
struct resumable *resumable_new(struct loop *loop, const struct settings *s,
                                const struct resumable_ops *ops, void *arg);

/* Accepts NULL. */
void resumable_free(struct resumable *r);

/* Each takes over a connection, in place of any other. */
void resumable_attach(struct resumable *r, struct conn *c);
void resumable_attach_socket(struct resumable *r, int fd);

/* The caller bounds the backlog: the bytes that the other end has not acknowledged. */
void resumable_send(struct resumable *r, const qt_farm_msg *farm_msg);
void resumable_write(struct resumable *r, const char *data, size_t len);
size_t resumable_backlog(const struct resumable *r);

/* While it is paused, nothing is read and silence does not count. */
void resumable_pause(struct resumable *r, bool paused);

/* Tells the other end that we leave for good, after what was sent so far if it fits the window.
 * broken() follows when that end has closed. */
void resumable_leave(struct resumable *r);
