/* A TCP connection to a scheduler's daemon, or the reason why there is none. */
#pragma once

#include "lib/net/net.h"
#include "lib/util/loop.h"

enum {
    CONNECTOR_PATIENCE_MS = 5000
};

/* Owns no memory: fill it with connector_target_init() and copy it by assignment. */
struct connector_target {
    char from[256];
    char host[256];
    char daemon[32]; /* for reports: "execd", "pbs_mom" */
    unsigned port;
    bool tls;                      /* the daemon's handshake is inside TLS */
    unsigned patience_ms;          /* how long each step may go unanswered */
    enum report_step connect_step; /* for the report of a failed connect */
    struct endpoint address;       /* looked up, unless it is set beforehand */
};

void connector_target_init(struct connector_target *t, const char *from, const char *host,
                           const char *daemon, unsigned port);

/* Another program's port on the same host. */
void connector_set_port(struct connector_target *t, unsigned port);

/* None is called from inside connector_start(). Any may free the object. */
struct connector_ops {
    /* The last event. FD is the callee's. It has keep-alives, so a vanished peer is noticed. */
    void (*connected)(void *arg, int fd, const struct endpoint *address);

    /* The resolver is slow. The wait goes on. */
    void (*slow)(void *arg, const struct report *r);

    /* The last event otherwise. MAY_PASS says that another try can have another result. */
    void (*failed)(void *arg, const struct report *r, bool may_pass);
};

struct connector;

struct connector *connector_start(struct loop *loop, const struct connector_target *target,
                                  const struct connector_ops *ops, void *arg);

/* Accepts NULL. */
void connector_free(struct connector *d);

/* Completes R, whose first line is set, with STEP, the sender, and what the kernel knows of FD,
 * which may be -1. */
void connector_describe(struct report *r, const struct connector_target *target, const char *step,
                        int fd);

/* The report for a connection that ended during STEP with ERRNUM, or 0 for end of file. */
void connector_explain_end(struct report *r, const struct connector_target *target,
                           const char *step, int fd, int errnum);

/* Probes an idle connection every SECONDS, and ends it after five probes go unanswered. */
void connector_keep_alive(int fd, int seconds);
