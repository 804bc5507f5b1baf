/* What follows from the end of each attempt: whether the task is run again, and where it may be.
 * That takes --retries, or an attempt that was lost. It does no I/O and reads no clock. */
#pragma once

#include "farm/controller/farm_options.h"
#include "farm/controller/host_health.h"

struct retry_policy;

struct retry_policy_ops {
    void (*ended)(void *arg, const struct farm_task *t, const struct attempt_end *e);
    struct health_table_ops hosts;
};

struct task_counts {
    uint64_t ended[OUTCOMES]; /* tasks, by their last attempt */
    uint64_t waiting[NEEDS];  /* usual tasks that are due for another */
    uint64_t again;           /* all of those, and the placed ones that are */
    uint64_t lost_attempts;
    int status; /* of the first task to fail, or 0 */
};

struct retry_policy *retry_policy_new(const struct farm_options *o,
                                      const struct retry_policy_ops *ops, void *arg);
void retry_policy_free(struct retry_policy *p);

struct health_table *retry_policy_health(const struct retry_policy *p);
const struct task_counts *retry_policy_counts(const struct retry_policy *p);

/* These take the task. E's AGAIN is ignored. FAULT may be NULL. */
void retry_policy_ended(struct retry_policy *p, struct host_health *s, struct farm_task *t,
                        struct attempt_end e, uint64_t now);
void retry_policy_returned(struct retry_policy *p, struct host_health *s, struct farm_task *t,
                           const struct report *fault, uint64_t now);

/* Takes a task that ends without another attempt. REFUSAL says why one has failed. */
void retry_policy_dismiss(struct retry_policy *p, struct farm_task *t, enum task_outcome outcome,
                          const char *refusal);

/* Dismisses those that are due for another attempt and were cancelled. */
void retry_policy_cancel(struct retry_policy *p, bool (*is_cancelled)(void *arg, uint64_t id),
                         void *arg);

/* A placed task that is due for another, or NULL. */
struct farm_task *retry_policy_next_placed(struct retry_policy *p);

/* A task that had succeeded has failed after all, since its output was lost. */
void retry_policy_revoke(struct retry_policy *p);

/* A task with this NEED for this host, which goes before any new one, or NULL. */
struct farm_task *retry_policy_next(struct retry_policy *p, const struct host_health *s,
                                    enum task_need need, uint64_t now);
