/* What the master host's agent and a qtether-spawner say to each other. Both are of one release and
 * on one host, so these structs travel as they are. */
#pragma once

#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "plugin/agent/binding.h"

enum {
    ORDER_FDS_MAX = 5 /* a file with the order, and the child's four */
};

struct order_msg {
    enum order_kind {
        ORDER_READY,   /* up, first: the spawner's PID */
        ORDER_SPAWN,   /* down; answered in order */
        ORDER_STARTED, /* up, with spawn()'s outcome: PID, or -1 and an errno as VALUE */
        ORDER_ENDED    /* up: PID and its wait status */
    } kind;
    pid_t pid;
    int value;
};

/* A child in a process group of its own, as read by order_unpack(). */
struct order {
    struct spawn spawn;
    struct binding binding;
    struct strv places, argv, env;
    struct buf bytes;
};

/* Each returns 0 or an errno. BINDING may be NULL. */
int order_send(int socket, struct order_msg msg, const int *fds, unsigned count);
int order_send_spawn(int socket, const struct spawn *s, const struct binding *binding);

/* Returns as read() does. FDS is filled up with -1. */
ssize_t order_receive(int socket, struct order_msg *msg, int fds[ORDER_FDS_MAX]);

/* Reads what came with ORDER_SPAWN, and borrows FDS. Returns 0 or an errno. Free O in either case.
 */
int order_unpack(struct order *o, const int fds[ORDER_FDS_MAX]);
void order_free(struct order *o);

/* Has S bind its child to BINDING, which may be NULL. */
void order_bind(struct spawn *s, const struct binding *binding);
