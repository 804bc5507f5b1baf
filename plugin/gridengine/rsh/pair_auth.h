/* The start of a connection between rsh_command and rsh_daemon: each side proves its user.
 *
 * After an anonymous TLS handshake, the command sends one line, its credential. The
 * daemon answers with one line: its own credential, or "refused CODE again|never REASON". Nothing
 * else is decoded until then. What follows is the messages of rsh.x. */
#pragma once

#include "lib/net/conn.h"
#include "plugin/gridengine/rsh/credential.h"

enum {
    PAIR_AUTH_DEADLINE_MS = 15000
};

struct pair_auth_failure {
    enum {
        PAIR_AUTH_CUT_OFF,  /* the connection ended with ERRNUM, as in struct conn_ops */
        PAIR_AUTH_SILENT,   /* the deadline passed */
        PAIR_AUTH_OBJECTED, /* we objected */
        PAIR_AUTH_REFUSED   /* the daemon did */
    } kind;
    int errnum;
    bool secured; /* the TLS handshake had ended */
    struct objection objection;
    int fd; /* for net_annotate(), or -1 */
};

/* Each is the last event, and may free the proof. */
struct pair_auth_ops {
    /* C is the callee's, for conn_hand_over(). */
    void (*proved)(void *arg, struct conn *c);
    void (*failed)(void *arg, const struct pair_auth_failure *f);
};

struct pair_auth;

/* Owns FD. TASK is the task's spool directory. */
struct pair_auth *pair_auth_start(struct loop *loop, int fd, struct key *key, bool daemon,
                                  const char *task, const struct pair_auth_ops *ops, void *arg);

/* For a daemon: a command that proves its user is refused all the same, and told WHY. */
void pair_auth_deny(struct pair_auth *p, const char *why);

/* Accepts NULL. */
void pair_auth_free(struct pair_auth *p);
