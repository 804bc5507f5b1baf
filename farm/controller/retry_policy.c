#include "farm/controller/retry_policy.h"

#include <signal.h>
#include <stdlib.h>

#include "lib/util/error.h"

enum {
    LOSSES_MAX = 4, /* so that a task which kills its host does not kill them all */
    SEARCH_MAX = 64,
};

struct retry_policy {
    const struct farm_options *options;
    const struct retry_policy_ops *ops;
    void *arg;
    struct host_health *health;
    struct tasks again[NEEDS];
    struct tally tally;
};

static void run_again(struct retry_policy *c, struct task *t)
{
    TAILQ_INSERT_TAIL(&c->again[t->need], t, entry);
    c->tally.waiting[t->need]++;
    c->tally.again++;
}

static void count_end(struct retry_policy *c, enum outcome outcome, unsigned status)
{
    c->tally.ended[outcome]++;
    if (c->tally.status)
        return;
    c->tally.status = outcome == OUTCOME_LOST        ? EXIT_QTETHER
                      : outcome == OUTCOME_TIMED_OUT ? EXIT_SIGNAL_BASE + SIGTERM
                      : outcome == OUTCOME_FAILED    ? (int)status
                                                     : 0;
}

/* After a limit of its block, the task gets all that a block has. If it had that, it has failed. */
static void take_loss(struct retry_policy *c, struct task *t, struct ending *e)
{
    if (e->limit && e->had_all) {
        e->outcome = e->limit->is_time ? OUTCOME_TIMED_OUT : OUTCOME_FAILED;
        e->status = EXIT_SIGNAL_BASE + SIGKILL;
        e->signal = SIGKILL;
        return;
    }
    c->tally.lost_attempts++;
    e->again = ++t->losses < LOSSES_MAX;
    if (e->limit)
        t->need = e->limit->is_time ? NEED_NEW_BLOCK : NEED_OWN_HOST;
    else if (t->losses == LOSSES_MAX - 1)
        t->need = NEED_OWN_HOST;
}

void retry_policy_ended(struct retry_policy *c, struct standing *s, struct task *t, struct ending e,
                        uint64_t now)
{
    standing_ended(s, t, &e, now);
    t->attempts++;
    e.host = standing_name(s);
    e.again = false;
    if (e.outcome == OUTCOME_LOST) {
        take_loss(c, t, &e);
    } else if (e.outcome == OUTCOME_FAILED || e.outcome == OUTCOME_TIMED_OUT) {
        t->failed_on = s;
        t->failed_at = now;
        e.again = ++t->failures <= c->options->retries;
    }
    c->ops->ended(c->arg, t, &e);
    if (e.again) {
        run_again(c, t);
        return;
    }
    count_end(c, e.outcome, e.status);
    free(t);
}

void retry_policy_returned(struct retry_policy *c, struct standing *s, struct task *t,
                           const struct report *fault, uint64_t now)
{
    standing_returned(s, t, fault, now);
    run_again(c, t);
}

void retry_policy_revoke(struct retry_policy *c)
{
    c->tally.ended[OUTCOME_SUCCEEDED]--;
    count_end(c, OUTCOME_FAILED, EXIT_QTETHER);
}

struct task *retry_policy_next(struct retry_policy *c, const struct standing *s, enum need need,
                               uint64_t now)
{
    struct task *t = TAILQ_FIRST(&c->again[need]);

    for (unsigned i = 0; t && i < SEARCH_MAX; i++, t = TAILQ_NEXT(t, entry)) {
        if (!t->failures || !standing_shuns(s, t, now)) {
            TAILQ_REMOVE(&c->again[need], t, entry);
            c->tally.waiting[need]--;
            c->tally.again--;
            return t;
        }
    }
    return NULL;
}

struct host_health *retry_policy_health(const struct retry_policy *c)
{
    return c->health;
}

const struct tally *retry_policy_tally(const struct retry_policy *c)
{
    return &c->tally;
}

struct retry_policy *retry_policy_new(const struct farm_options *o,
                                      const struct retry_policy_ops *ops, void *arg)
{
    struct retry_policy *c = xcalloc(1, sizeof *c);

    *c = (struct retry_policy){.options = o, .ops = ops, .arg = arg};
    c->health = host_health_new(&ops->hosts, arg);
    for (enum need need = 0; need < NEEDS; need++)
        TAILQ_INIT(&c->again[need]);
    return c;
}

void retry_policy_free(struct retry_policy *c)
{
    for (enum need need = 0; need < NEEDS; need++) {
        for (struct task *t = TAILQ_FIRST(&c->again[need]), *next; t; t = next) {
            next = TAILQ_NEXT(t, entry);
            free(t);
        }
    }
    host_health_free(c->health);
    free(c);
}
