/* A TCP connection to a scheduler's daemon, or the reason why there is none. */
#pragma once

#include "lib/base/loop.h"
#include "lib/link/net.h"

enum {
    DIAL_PATIENCE_MS = 5000
};

/* Owns no memory: fill it with dial_target_init() and copy it by assignment. */
struct dial_target {
    char from[256];
    char host[256];
    char daemon[32]; /* for reports: "execd", "pbs_mom" */
    unsigned port;
    unsigned patience_ms;    /* how long each step may go unanswered */
    struct endpoint address; /* found by dialling, unless it is set beforehand */
};

void dial_target_init(struct dial_target *t, const char *from, const char *host, const char *daemon,
                      unsigned port);

/* None is called from inside dial_start(). Any may free the dial. */
struct dial_ops {
    /* The last event. FD is the callee's. It has keep-alives, so a vanished peer is noticed. */
    void (*connected)(void *arg, int fd, const struct endpoint *address);

    /* The resolver is slow. The dial goes on. */
    void (*slow)(void *arg, const struct report *r);

    /* The last event otherwise. MAY_PASS says that another try can have another result. */
    void (*failed)(void *arg, const struct report *r, bool may_pass);
};

struct dial;

struct dial *dial_start(struct loop *loop, const struct dial_target *target,
                        const struct dial_ops *ops, void *arg);

/* Accepts NULL. */
void dial_free(struct dial *d);

/* Completes R, whose first line is set, with STEP, the sender, and what the kernel knows of FD,
 * which may be -1. */
void dial_describe(struct report *r, const struct dial_target *target, const char *step, int fd);

/* The report for a connection that ended during STEP with ERRNUM, or 0 for end of file. */
void dial_explain_end(struct report *r, const struct dial_target *target, const char *step, int fd,
                      int errnum);

/* Probes an idle connection every SECONDS, and ends it after five probes go unanswered. */
void dial_keep_alive(int fd, int seconds);

/* Whether two names begin with the same label, in any letter case. */
bool dial_same_short_name(const char *a, const char *b);
