/* Carries the bytes of a local socket over a resumable stream, to a bridge on another host. The two
 * sockets are then as good as joined. Each direction pauses while its reader is behind. */
#pragma once

#include "lib/tree/resumable.h"

struct bridge;

struct bridge_ops {
    /* The connection is gone, and a new one may be attached. It may not free the bridge. */
    void (*broken)(void *arg, const char *why);

    /* One of the sockets has ended, and all that came from it was passed on. */
    void (*over)(void *arg);
};

/* Takes FD, which is non-blocking. */
struct bridge *bridge_new(struct loop *loop, int fd, const struct settings *s,
                          const struct bridge_ops *ops, void *arg);

/* Accepts NULL. It tells the other end, if it can at once. */
void bridge_free(struct bridge *b);

/* Takes over C, in place of any other. */
void bridge_attach(struct bridge *b, struct conn *c);

/* Whether the socket at this end is still open. */
bool bridge_is_wanted(const struct bridge *b);
