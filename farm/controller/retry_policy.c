#include "farm/controller/retry_policy.h"

#include <signal.h>
#include <stdlib.h>

enum {
    LOSSES_MAX = 4, /* so that a task which kills its host does not kill them all */
    SEARCH_MAX = 64,
};

struct conduct {
    const struct farm_options *options;
    const struct conduct_ops *ops;
    void *arg;
    struct health *health;
    struct tasks again[NEEDS];
    struct tally tally;
};

static void run_again(struct conduct *c, struct task *t)
{
    TAILQ_INSERT_TAIL(&c->again[t->need], t, entry);
    c->tally.waiting[t->need]++;
    c->tally.again++;
}

static void count_end(struct conduct *c, enum outcome outcome, unsigned status)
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
static void take_loss(struct conduct *c, struct task *t, struct ending *e)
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

void conduct_ended(struct conduct *c, struct standing *s, struct task *t, struct ending e,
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

void conduct_returned(struct conduct *c, struct standing *s, struct task *t,
                      const struct report *fault, uint64_t now)
{
    standing_returned(s, t, fault, now);
    run_again(c, t);
}

void conduct_revoke(struct conduct *c)
{
    c->tally.ended[OUTCOME_SUCCEEDED]--;
    count_end(c, OUTCOME_FAILED, EXIT_QTETHER);
}

struct task *conduct_next(struct conduct *c, const struct standing *s, enum need need, uint64_t now)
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

struct health *conduct_health(const struct conduct *c)
{
    return c->health;
}

const struct tally *conduct_tally(const struct conduct *c)
{
    return &c->tally;
}

struct conduct *conduct_new(const struct farm_options *o, const struct conduct_ops *ops, void *arg)
{
    struct conduct *c = xcalloc(1, sizeof *c);

    *c = (struct conduct){.options = o, .ops = ops, .arg = arg};
    c->health = health_new(&ops->hosts, arg);
    for (enum need need = 0; need < NEEDS; need++)
        TAILQ_INIT(&c->again[need]);
    return c;
}

void conduct_free(struct conduct *c)
{
    for (enum need need = 0; need < NEEDS; need++) {
        for (struct task *t = TAILQ_FIRST(&c->again[need]), *next; t; t = next) {
            next = TAILQ_NEXT(t, entry);
            free(t);
        }
    }
    health_free(c->health);
    free(c);
}
