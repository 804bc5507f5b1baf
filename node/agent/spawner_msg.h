/* What the master host's agent and a qtether-spawner say to each other. Both are of one release and
 * on one host, so these structs travel as they are. */
#pragma once

#include "lib/util/spawn.h"
#include "lib/util/strv.h"
#include "node/agent/binding.h"

enum {
    ORDER_FDS_MAX = 5 /* a file with the order, and the child's four */
};

struct spawn_order_msg {
    enum spawn_order_kind {
        ORDER_READY,   /* up, first: the spawner's PID */
        ORDER_SPAWN,   /* down; answered in order */
        ORDER_STARTED, /* up, with spawn()'s outcome: PID, or -1 and an errno as VALUE */
        ORDER_ENDED    /* up: PID and its wait status */
    } kind;
    pid_t pid;
    int value;
};

/* A child in a process group of its own, as read by spawn_order_unpack(). */
struct spawn_order {
    struct spawn spawn;
    struct binding binding;
    struct strv places, argv, env;
    struct buf bytes;
};

/* Each returns 0 or an errno. BINDING may be NULL. */
int spawn_order_send(int socket, struct spawn_order_msg msg, const int *fds, unsigned count);
int spawn_order_place(int socket, const struct spawn *s, const struct binding *binding);

/* Returns as read() does. FDS is filled up with -1. */
ssize_t spawn_order_receive(int socket, struct spawn_order_msg *msg, int fds[ORDER_FDS_MAX]);

/* Reads what came with ORDER_SPAWN, and borrows FDS. Returns 0 or an errno. Free O in either case.
 */
int spawn_order_unpack(struct spawn_order *o, const int fds[ORDER_FDS_MAX]);
void spawn_order_free(struct spawn_order *o);

/* Has S bind its child to BINDING, which may be NULL. */
void spawn_order_bind(struct spawn *s, const struct binding *binding);
