/* What the master host's agent and a qtether-spawner say to each other. Both are of one release and
 * on one host, so these structs travel as they are. */
#pragma once

#include "lib/util/spawn.h"
#include "lib/util/strv.h"
#include "node/agent/binding.h"

enum {
    SPAWNER_FDS_MAX = 5 /* a file with the request, and the child's four */
};

struct spawner_msg {
    enum spawner_msg_kind {
        SPAWNER_READY,   /* up, first: the spawner's PID */
        SPAWNER_SPAWN,   /* down; answered in order */
        SPAWNER_STARTED, /* up, with spawn()'s outcome: PID and GROUP, or -1 and ERRNUM */
        SPAWNER_ENDED    /* up: PID and its END */
    } kind;
    pid_t pid, group;
    int errnum;
    struct spawn_end end;
};

/* A child in a new process group, as read by spawner_msg_unpack(). */
struct spawner_request {
    struct spawn spawn;
    struct binding binding;
    struct strv places, argv, env;
    struct buf bytes;
};

/* Each returns 0 or an errno. BINDING may be NULL. */
int spawner_msg_send(int socket, struct spawner_msg msg, const int *fds, unsigned count);
int spawner_msg_place(int socket, const struct spawn *s, const struct binding *binding);

/* Returns as read() does. FDS is filled up with -1. */
ssize_t spawner_msg_receive(int socket, struct spawner_msg *msg, int fds[SPAWNER_FDS_MAX]);

/* Reads what came with SPAWNER_SPAWN, and borrows FDS. Returns 0 or an errno. Free O in either
 * case.
 */
int spawner_msg_unpack(struct spawner_request *o, const int fds[SPAWNER_FDS_MAX]);
void spawner_msg_free(struct spawner_request *o);

/* Has S bind its child to BINDING, which may be NULL. */
void spawner_msg_bind(struct spawn *s, const struct binding *binding);
