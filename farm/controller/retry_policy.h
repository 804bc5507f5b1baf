/* What follows from the end of each attempt: whether the task is run again, and where it may be.
 * That takes --retries, or an attempt that was lost. It does no I/O and reads no clock. */
#pragma once

#include "cmd/farm/farm_options.h"
#include "farm/controller/host_health.h"

struct conduct;

struct conduct_ops {
    void (*ended)(void *arg, const struct task *t, const struct ending *e);
    struct health_ops hosts;
};

struct tally {
    uint64_t ended[OUTCOMES]; /* tasks, by their last attempt */
    uint64_t waiting[NEEDS];  /* tasks that are due for another */
    uint64_t again;           /* all of those */
    uint64_t lost_attempts;
    int status; /* of the first task to fail, or 0 */
};

struct conduct *conduct_new(const struct farm_options *o, const struct conduct_ops *ops, void *arg);
void conduct_free(struct conduct *c);

struct health *conduct_health(const struct conduct *c);
const struct tally *conduct_tally(const struct conduct *c);

/* These take the task. E's AGAIN is ignored. FAULT may be NULL. */
void conduct_ended(struct conduct *c, struct standing *s, struct task *t, struct ending e,
                   uint64_t now);
void conduct_returned(struct conduct *c, struct standing *s, struct task *t,
                      const struct report *fault, uint64_t now);

/* A task that had succeeded has failed after all, since its output was lost. */
void conduct_revoke(struct conduct *c);

/* A task with this NEED for this host, which goes before any new one, or NULL. */
struct task *conduct_next(struct conduct *c, const struct standing *s, enum need need,
                          uint64_t now);
