/* Limits the connections in flight from this host, across all its jobs and users, to one daemon.
 * execd listens with a backlog of 5, and what overflows it waits for TCP to try again.
 *
 * A place is an abstract socket's name, so it is given back however its holder ends. Anyone can
 * take such names, so nobody waits for longer than CONNECT_LIMIT_WAIT_MS. */
#pragma once

#include "lib/util/loop.h"

enum {
    CONNECT_LIMIT_PLACES = 4,
    CONNECT_LIMIT_WAIT_MS = 3000
};

struct connect_limit;

/* Calls GO once, and not from inside this call. */
struct connect_limit *connect_limit_enter(struct loop *loop, const char *host, unsigned port,
                                          void (*go)(void *arg), void *arg);

/* Gives the place back, or stops waiting. Accepts NULL. */
void connect_limit_leave(struct connect_limit *t);
