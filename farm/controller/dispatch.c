#include "farm/controller/dispatch.h"

#include <stdlib.h>

#include "lib/util/clock.h"
#include "lib/wire/wire.h"

enum {
    /* A host whose tasks are shorter than SHORT_US gets AHEAD_US of work in advance. */
    SHORT_US = 100000,
    AHEAD_US = 250000,
    AHEAD_A_SLOT_MAX = 128,
    FORGETTING = 64, /* the longest task so far counts for this share less with each other one */
};

struct dispatch {
    const struct farm_options *options;
    struct retry_policy *retry_policy;
    const struct dispatch_ops *ops;
    void *arg;
    TAILQ_HEAD(, dispatch_host) all, to_fill;
    unsigned hosts;
    uint64_t out, longest_ms, last_event;
};

static void fill_soon(struct dispatch *d, struct dispatch_host *h)
{
    if (!h->to_fill)
        TAILQ_INSERT_TAIL(&d->to_fill, h, in_to_fill);
    h->to_fill = true;
}

static void take_off(struct dispatch *d, struct dispatch_host *h, struct farm_task *t)
{
    TAILQ_REMOVE(&h->tasks, t, entry);
    t->noted_running = false;
    h->count--;
    d->out--;
    fill_soon(d, h);
}

void dispatch_cut_off(struct dispatch *d, struct dispatch_host *h, const struct block_limit *limit,
                      bool shared, uint64_t now)
{
    bool is_time = limit && limit->is_time;
    bool alone = h->count == 1 && !shared;

    for (struct farm_task *t = TAILQ_FIRST(&h->tasks), *next; t; t = next) {
        struct attempt_end lost = {.outcome = OUTCOME_LOST,
                                   .run_us = limit ? (now - t->sent_at) * 1000 : 0,
                                   .limit = limit,
                                   .had_all = is_time ? t->sent_at <= h->new_until : alone};

        next = TAILQ_NEXT(t, entry);
        if (is_time && !lost.had_all)
            d->longest_ms = MAX(d->longest_ms, 2 * (now - t->sent_at));
        take_off(d, h, t);
        retry_policy_ended(d->retry_policy, h->health, t, lost, now);
    }
}

void dispatch_change(struct dispatch *d, struct dispatch_host *h, enum host_state state,
                     uint64_t now)
{
    host_health_count(h->health, (state != HOST_DOWN) - (h->state != HOST_DOWN));
    h->state = state;
    if (state == HOST_STARTING || state == HOST_DOWN)
        dispatch_cut_off(d, h, NULL, false, now);
    fill_soon(d, h);
}

void dispatch_add(struct dispatch *d, struct dispatch_host *h)
{
    h->state = HOST_STARTING;
    h->health = health_table_host(retry_policy_health(d->retry_policy), h->name);
    host_health_count(h->health, 1);
    TAILQ_INIT(&h->tasks);
    TAILQ_INSERT_TAIL(&d->all, h, in_all);
    d->hosts++;
}

void dispatch_remove(struct dispatch *d, struct dispatch_host *h, uint64_t now)
{
    dispatch_change(d, h, HOST_DOWN, now);
    TAILQ_REMOVE(&d->to_fill, h, in_to_fill);
    TAILQ_REMOVE(&d->all, h, in_all);
    d->hosts--;
}

struct farm_task *dispatch_find(const struct dispatch_host *h, uint64_t id)
{
    struct farm_task *t;

    TAILQ_FOREACH (t, &h->tasks, entry)
        if (t->id == id)
            return t;
    return NULL;
}

static enum task_outcome outcome_of(const qt_result *result)
{
    if (result->ending == QT_BY_ITSELF)
        return result->status ? OUTCOME_FAILED : OUTCOME_SUCCEEDED;
    return result->ending == QT_BY_TIMEOUT ? OUTCOME_TIMED_OUT : OUTCOME_STOPPED;
}

void dispatch_result(struct dispatch *d, struct dispatch_host *h, const qt_result *result,
                     uint64_t now)
{
    struct farm_task *t = dispatch_find(h, result->id);
    const qt_post_mortem *found = result->post_mortem;
    uint64_t us = result->run_us;
    struct report cause;

    if (!t)
        return;
    if (found && found->cause)
        wire_to_report(found->cause, &cause);
    take_off(d, h, t);
    d->last_event = now;
    d->longest_ms = MAX(d->longest_ms - d->longest_ms / FORGETTING, us / 1000);
    h->usual_us = h->has_ended_task ? h->usual_us - h->usual_us / 8 + us / 8 : us;
    h->has_ended_task = true;
    retry_policy_ended(d->retry_policy, h->health, t,
                       (struct attempt_end){.outcome = outcome_of(result),
                                            .status = result->status,
                                            .signal = result->signal,
                                            .began_ms = result->began_ms,
                                            .run_us = us,
                                            .cpu_us = result->cpu_us,
                                            .max_rss_bytes = result->max_rss_bytes,
                                            .last_words = found ? found->last_words : NULL,
                                            .cause = found && found->cause ? &cause : NULL},
                       now);
}

void dispatch_returned(struct dispatch *d, struct dispatch_host *h, uint64_t id,
                       const struct report *fault, uint64_t now)
{
    struct farm_task *t = dispatch_find(h, id);

    if (!t)
        return;
    take_off(d, h, t);
    h->usual_us = MAX(h->usual_us, 2 * SHORT_US);
    retry_policy_returned(d->retry_policy, h->health, t, fault, now);
}

/* A guess must not keep a new block from its first tasks, or no block would ever do. */
bool dispatch_has_time(const struct dispatch *d, const struct dispatch_host *h, uint64_t now)
{
    uint64_t guess = MIN(d->longest_ms, d->options->timeout ? d->options->timeout : NEVER);
    uint64_t need = d->options->task_time ? d->options->task_time : h->has_ended_task ? guess : 0;

    return now + need <= h->ends_at;
}

/* With --halt, no task may start that the farm has not just approved. A task that is run again goes
 * to a free slot, so that it is not lost once more without having started. */
static unsigned depth_of(const struct dispatch *d, const struct dispatch_host *h, uint64_t waiting)
{
    bool reruns_wait = retry_policy_counts(d->retry_policy)->waiting[NEED_NOTHING];

    if (h->count && TAILQ_FIRST(&h->tasks)->need == NEED_OWN_HOST)
        return 1;
    if (reruns_wait || !h->has_ended_task || h->usual_us > SHORT_US || d->options->halt ||
        host_health_is_failing(h->health) ||
        health_table_wants_news(retry_policy_health(d->retry_policy)))
        return h->task_slots;

    uint64_t ahead = h->task_slots * MIN(AHEAD_US / MAX(h->usual_us, 1), AHEAD_A_SLOT_MAX);
    return h->task_slots + (unsigned)MIN(ahead, waiting / d->hosts / 2);
}

static bool is_open(const struct dispatch_host *h)
{
    return h->state == HOST_READY && !h->closed && !h->unreachable;
}

static struct farm_task *next_for(struct dispatch *d, const struct dispatch_host *h, uint64_t now)
{
    struct farm_task *t =
        h->count ? NULL : retry_policy_next(d->retry_policy, h->health, NEED_OWN_HOST, now);

    if (!t && now <= h->new_until && h->count < h->task_slots)
        t = retry_policy_next(d->retry_policy, h->health, NEED_NEW_BLOCK, now);
    if (!t)
        t = retry_policy_next(d->retry_policy, h->health, NEED_NOTHING, now);
    return t ? t : d->ops->next(d->arg);
}

static bool give_one(struct dispatch *d, struct dispatch_host *h, uint64_t now)
{
    uint64_t waiting = d->ops->waiting(d->arg);

    if (!is_open(h) || h->count >= depth_of(d, h, waiting) || !host_health_admits(h->health, now) ||
        !dispatch_has_time(d, h, now))
        return false;

    struct farm_task *t = next_for(d, h, now);
    if (!t)
        return false;
    host_health_given(h->health, t, now);
    TAILQ_INSERT_TAIL(&h->tasks, t, entry);
    if (h->count++ < h->task_slots)
        d->last_event = now;
    d->out++;
    t->sent_at = now;
    t->printed = 0;
    d->ops->send(d->arg, h, t);
    return true;
}

static void review_running(const struct dispatch_host *h, uint64_t now)
{
    for (const struct farm_task *t = TAILQ_FIRST(&h->tasks); t && host_health_is_failing(h->health);
         t = TAILQ_NEXT(t, entry))
        host_health_running(h->health, t, now);
}

/* One task to each host in turn, so that a few tasks spread over all hosts. */
void dispatch_assign(struct dispatch *d, bool all, uint64_t now)
{
    struct dispatch_host *h;

    health_table_review(retry_policy_health(d->retry_policy));
    for (h = all ? TAILQ_FIRST(&d->all) : NULL; h; h = TAILQ_NEXT(h, in_all)) {
        if (is_open(h))
            review_running(h, now);
        fill_soon(d, h);
    }
    while ((h = TAILQ_FIRST(&d->to_fill))) {
        TAILQ_REMOVE(&d->to_fill, h, in_to_fill);
        h->to_fill = false;
        if (give_one(d, h, now))
            fill_soon(d, h);
    }
}

static uint64_t waiting_here(const struct dispatch *d)
{
    return d->ops->waiting(d->arg) + retry_policy_counts(d->retry_policy)->again;
}

bool dispatch_is_empty(const struct dispatch *d)
{
    return !d->out && !waiting_here(d);
}

uint64_t dispatch_out(const struct dispatch *d)
{
    return d->out;
}

struct farm_load dispatch_load(const struct dispatch *d)
{
    struct farm_load load = {.out = d->out};
    const struct dispatch_host *h;

    TAILQ_FOREACH (h, &d->all, in_all) {
        unsigned running = MIN(h->count, h->task_slots);
        bool aside = host_health_is_aside(h->health);

        load.running += running;
        load.task_slots += is_open(h) && !aside ? h->task_slots : running;
        load.viable += h->state != HOST_DOWN && !aside;
    }
    load.waiting = waiting_here(d) + d->out - load.running;
    return load;
}

void dispatch_note_running(struct dispatch *d, uint64_t sent_before,
                           void (*note)(void *arg, const struct farm_task *t, const char *host),
                           void *arg)
{
    struct dispatch_host *h;

    TAILQ_FOREACH (h, &d->all, in_all) {
        struct farm_task *t = TAILQ_FIRST(&h->tasks);

        for (unsigned i = 0; t && i < h->task_slots; i++, t = TAILQ_NEXT(t, entry)) {
            if (!t->noted_running && t->sent_at < sent_before) {
                t->noted_running = true;
                note(arg, t, h->name);
            }
        }
    }
}

uint64_t dispatch_last_event(const struct dispatch *d)
{
    return d->last_event;
}

struct dispatch *dispatch_new(const struct farm_options *o, struct retry_policy *policy,
                              const struct dispatch_ops *ops, void *arg)
{
    struct dispatch *d = xcalloc(1, sizeof *d);

    *d = (struct dispatch){.options = o, .retry_policy = policy, .ops = ops, .arg = arg};
    TAILQ_INIT(&d->all);
    TAILQ_INIT(&d->to_fill);
    return d;
}

void dispatch_free(struct dispatch *d)
{
    free(d);
}
