/* Root's way to another user's job. Nothing that the job sends is read with root's rights. */
#pragma once

#include "lib/client/root_access.h"
#include "lib/job/job.h"
#include "lib/net/conn.h"
#include "lib/net/net.h"

struct root_route {
    struct job job;
    uid_t owner;
    int fd; /* connected to the job's socket on this host, or -1 for the rest */

    char host[256];
    struct endpoint address;
    struct key *key;
    struct {
        unsigned port;
        char credential[MUNGE_PROOF_MAX];
    } tries[ROOT_ACCESS_PORTS];
};

/* Finds the job NAME, and then drops this process's rights for good. Returns NULL with ENOENT, and
 * the rights as they were, if no such job is known to run. It blocks. */
struct root_route *root_route_find(const char *name, struct error *err);

/* Accepts NULL. It leaves FD open. */
void root_route_free(struct root_route *route);

struct root_call;

/* Calls the leader by ROUTE, which outlives the call. DONE gets, once, a connection that the job's
 * owner has vouched for and whose WELCOME is read; or NULL. Meanwhile ERR says what went wrong. */
struct root_call *root_call_start(struct loop *loop, const struct root_route *route,
                                  void (*done)(void *arg, struct conn *c), void *arg,
                                  struct error *err);

/* Accepts NULL. */
void root_call_free(struct root_call *call);
