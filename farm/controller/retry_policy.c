#include "farm/controller/retry_policy.h"

#include <signal.h>
#include <stdlib.h>

#include "farm/controller/stated_task.h"

enum {
    LOSSES_MAX = 4, /* so that a task which kills its host does not kill them all */
    SEARCH_MAX = 64,
};

struct retry_policy {
    const struct farm_options *options;
    const struct retry_policy_ops *ops;
    void *arg;
    struct health_table *health;
    struct farm_task_list again[NEEDS + 1]; /* the last for placed tasks */
    struct task_counts counts;
};

static void run_again(struct retry_policy *p, struct farm_task *t)
{
    free(t->placement);
    t->placement = NULL;
    TAILQ_INSERT_TAIL(&p->again[t->is_placed ? NEEDS : t->need], t, entry);
    p->counts.waiting[t->need] += !t->is_placed;
    p->counts.again++;
}

static struct farm_task *take_out(struct retry_policy *p, struct farm_task *t)
{
    TAILQ_REMOVE(&p->again[t->is_placed ? NEEDS : t->need], t, entry);
    p->counts.waiting[t->need] -= !t->is_placed;
    p->counts.again--;
    return t;
}

static void count_end(struct retry_policy *p, enum task_outcome outcome, unsigned status)
{
    p->counts.ended[outcome]++;
    if (p->counts.status)
        return;
    p->counts.status = outcome == OUTCOME_LOST        ? EXIT_QTETHER
                       : outcome == OUTCOME_TIMED_OUT ? EXIT_SIGNAL_BASE + SIGTERM
                       : outcome == OUTCOME_CANCELLED ? EXIT_SIGNAL_BASE + SIGTERM
                       : outcome == OUTCOME_SKIPPED   ? EXIT_FAILURE
                       : outcome == OUTCOME_FAILED    ? (int)status
                                                      : 0;
}

static void conclude(struct retry_policy *p, struct farm_task *t, const struct attempt_end *e)
{
    p->ops->ended(p->arg, t, e);
    if (e->again) {
        run_again(p, t);
        return;
    }
    count_end(p, e->outcome, e->status);
    free(t->placement);
    free(t);
}

void retry_policy_dismiss(struct retry_policy *p, struct farm_task *t, enum task_outcome outcome,
                          const char *refusal)
{
    conclude(p, t,
             &(struct attempt_end){
                 .outcome = outcome, .refusal = refusal, .status = refusal ? EXIT_QTETHER : 0});
}

void retry_policy_cancel(struct retry_policy *p, bool (*is_cancelled)(void *arg, uint64_t id),
                         void *arg)
{
    for (size_t i = 0; i < COUNT_OF(p->again); i++) {
        for (struct farm_task *t = TAILQ_FIRST(&p->again[i]), *next; t; t = next) {
            next = TAILQ_NEXT(t, entry);
            if (is_cancelled(arg, t->id))
                retry_policy_dismiss(p, take_out(p, t), OUTCOME_CANCELLED, NULL);
        }
    }
}

/* After a limit of its block, the task gets all that a block has. If it had that, it has failed. */
static void take_loss(struct retry_policy *p, struct farm_task *t, struct attempt_end *e)
{
    if (e->limit && e->had_all) {
        e->outcome = e->limit->is_time ? OUTCOME_TIMED_OUT : OUTCOME_FAILED;
        e->status = EXIT_SIGNAL_BASE + SIGKILL;
        e->signal = SIGKILL;
        return;
    }
    p->counts.lost_attempts++;
    e->again = ++t->losses < LOSSES_MAX;
    if (e->limit)
        t->need = e->limit->is_time ? NEED_NEW_BLOCK : NEED_OWN_HOST;
    else if (t->losses == LOSSES_MAX - 1)
        t->need = NEED_OWN_HOST;
}

void retry_policy_ended(struct retry_policy *p, struct host_health *s, struct farm_task *t,
                        struct attempt_end e, uint64_t now)
{
    host_health_ended(s, t, &e, now);
    t->attempts++;
    e.host = host_health_name(s);
    e.again = false;
    if (t->is_cancelled && e.outcome != OUTCOME_SUCCEEDED) {
        e.outcome = OUTCOME_CANCELLED;
    } else if (e.outcome == OUTCOME_LOST) {
        take_loss(p, t, &e);
    } else if (e.outcome == OUTCOME_FAILED || e.outcome == OUTCOME_TIMED_OUT) {
        t->failed_on = s;
        t->failed_at = now;
        e.again = ++t->failures <= (t->spec ? t->spec->retries : p->options->retries);
    }
    conclude(p, t, &e);
}

void retry_policy_returned(struct retry_policy *p, struct host_health *s, struct farm_task *t,
                           const struct report *fault, uint64_t now)
{
    host_health_returned(s, t, fault, now);
    if (t->is_cancelled)
        retry_policy_dismiss(p, t, OUTCOME_CANCELLED, NULL);
    else
        run_again(p, t);
}

void retry_policy_revoke(struct retry_policy *p)
{
    p->counts.ended[OUTCOME_SUCCEEDED]--;
    count_end(p, OUTCOME_FAILED, EXIT_QTETHER);
}

struct farm_task *retry_policy_next(struct retry_policy *p, const struct host_health *s,
                                    enum task_need need, uint64_t now)
{
    struct farm_task *t = TAILQ_FIRST(&p->again[need]);

    for (unsigned i = 0; t && i < SEARCH_MAX; i++, t = TAILQ_NEXT(t, entry))
        if (!t->failures || !host_health_shuns(s, t, now))
            return take_out(p, t);
    return NULL;
}

struct farm_task *retry_policy_next_placed(struct retry_policy *p)
{
    return TAILQ_EMPTY(&p->again[NEEDS]) ? NULL : take_out(p, TAILQ_FIRST(&p->again[NEEDS]));
}

struct health_table *retry_policy_health(const struct retry_policy *p)
{
    return p->health;
}

const struct task_counts *retry_policy_counts(const struct retry_policy *p)
{
    return &p->counts;
}

struct retry_policy *retry_policy_new(const struct farm_options *o,
                                      const struct retry_policy_ops *ops, void *arg)
{
    struct retry_policy *p = xcalloc(1, sizeof *p);

    *p = (struct retry_policy){.options = o, .ops = ops, .arg = arg};
    p->health = health_table_new(&ops->hosts, arg);
    for (size_t i = 0; i < COUNT_OF(p->again); i++)
        TAILQ_INIT(&p->again[i]);
    return p;
}

void retry_policy_free(struct retry_policy *p)
{
    for (size_t i = 0; i < COUNT_OF(p->again); i++)
        farm_task_free_all(&p->again[i]);
    health_table_free(p->health);
    free(p);
}
