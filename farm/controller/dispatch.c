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
    struct dispatch_host_list all, to_fill;
    struct packer *packer;
    unsigned hosts;
    uint64_t out, sent, longest_ms, last_event;
};

static void fill_soon(struct dispatch *d, struct dispatch_host *h)
{
    if (!h->to_fill)
        TAILQ_INSERT_TAIL(&d->to_fill, h, in_to_fill);
    h->to_fill = true;
}

/* SIGN is 1 when T comes to H with its RANKS, and -1 when it goes. */
static void book_on(struct dispatch *d, struct dispatch_host *h, const struct farm_task *t,
                    unsigned ranks, int sign)
{
    h->count += sign;
    h->usual += t->placement ? 0 : sign;
    task_fit_add(&h->placed, &t->shape, (int64_t)sign * ranks);
    h->is_sole = sign > 0 && t->need == NEED_OWN_HOST;
    if (sign < 0)
        fill_soon(d, h);
}

static void book(struct dispatch *d, struct dispatch_host *h, const struct farm_task *t, int sign)
{
    d->out += sign;
    if (!t->placement)
        book_on(d, h, t, 0, sign);
    for (unsigned i = 0; t->placement && i < t->placement->count; i++)
        book_on(d, t->placement->on[i].host, t, t->placement->on[i].ranks, sign);
}

static void take_off(struct dispatch *d, struct dispatch_host *h, struct farm_task *t)
{
    TAILQ_REMOVE(&h->tasks, t, entry);
    t->noted_running = false;
    book(d, h, t, -1);
}

static void send_to(struct dispatch *d, struct dispatch_host *h, struct farm_task *t, uint64_t now)
{
    if (host_health_admits(h->health, now))
        host_health_given(h->health, t, now);
    TAILQ_INSERT_TAIL(&h->tasks, t, entry);
    if (t->placement ? !t->times_taken : h->usual < h->task_slots)
        d->last_event = now;
    book(d, h, t, 1);
    t->serial = ++d->sent;
    t->sent_at = now;
    t->printed = 0;
    d->ops->send(d->arg, h, t);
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
    packer_forget_host(d->packer, h);
    TAILQ_REMOVE(&d->to_fill, h, in_to_fill);
    TAILQ_REMOVE(&d->all, h, in_all);
    d->hosts--;
}

unsigned dispatch_tasks_sent(const struct dispatch_host *h)
{
    const struct farm_task *t;
    unsigned count = 0;

    TAILQ_FOREACH (t, &h->tasks, entry)
        count++;
    return count;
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
    if (result->ending == QT_BY_LOSS)
        return OUTCOME_LOST;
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
    for (unsigned i = 0; t->placement && i < t->placement->count; i++)
        t->placement->on[i].host->has_ended_task = true;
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

void dispatch_was_taken(struct farm_task *t, uint64_t now)
{
    t->times_taken++;
    for (unsigned i = 0; t->placement && i < t->placement->count; i++)
        t->placement->on[i].host->taken_at = now;
}

/* A guess must not keep a new block from its first tasks, or no block would ever do. */
bool dispatch_has_time(const struct dispatch *d, const struct dispatch_host *h, uint64_t now)
{
    uint64_t guess = MIN(d->longest_ms, d->options->timeout ? d->options->timeout : NEVER);
    uint64_t need = d->options->task_time ? d->options->task_time : h->has_ended_task ? guess : 0;

    return now + need <= h->ends_at;
}

static bool suits(const struct dispatch *d, const struct dispatch_host *h,
                  const struct task_shape *s, uint64_t now)
{
    if (h->is_for_gpus && !s->gpus)
        return false;
    return s->time_ms ? now + s->time_ms <= h->ends_at : dispatch_has_time(d, h, now);
}

/* How many usual tasks it can run beside the placed ones, and the room that is earmarked. */
static unsigned room_for_usual(const struct dispatch *d, const struct dispatch_host *h)
{
    struct host_amounts spare =
        task_fit_less(task_fit_less(task_fit_capacity(h), h->placed), h->earmarked);

    return (unsigned)MIN(MIN(spare.slots, spare.places) / d->options->slots_each, h->task_slots);
}

/* With --halt, no task may start that the farm has not just approved. A task that is run again goes
 * to a free slot, so that it is not lost once more without having started. */
static unsigned depth_of(const struct dispatch *d, const struct dispatch_host *h, uint64_t waiting)
{
    bool reruns_wait = retry_policy_counts(d->retry_policy)->waiting[NEED_NOTHING];

    if (h->is_sole || h->is_for_gpus)
        return 0;
    if (h->placed.slots || packer_count(d->packer))
        return room_for_usual(d, h);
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

    if (!t && now <= h->new_until && h->usual < h->task_slots)
        t = retry_policy_next(d->retry_policy, h->health, NEED_NEW_BLOCK, now);
    if (!t)
        t = retry_policy_next(d->retry_policy, h->health, NEED_NOTHING, now);
    return t ? t : d->ops->next(d->arg);
}

static bool give_one(struct dispatch *d, struct dispatch_host *h, uint64_t now)
{
    uint64_t waiting = d->ops->waiting(d->arg);

    if (!is_open(h) || h->usual >= depth_of(d, h, waiting) || !host_health_admits(h->health, now) ||
        !dispatch_has_time(d, h, now))
        return false;

    struct farm_task *t = next_for(d, h, now);
    if (t)
        send_to(d, h, t, now);
    return t;
}

static bool admits_placed(void *arg, const struct dispatch_host *h, const struct farm_task *t,
                          bool lenient, uint64_t now)
{
    bool is_trusted = host_health_admits(h->health, now) &&
                      (!t->failures || !host_health_shuns(h->health, t, now));

    return is_open(h) && (is_trusted || (lenient && !host_health_is_faulty(h->health))) &&
           suits(arg, h, &t->shape, now) && (t->need != NEED_NEW_BLOCK || now <= h->new_until);
}

static void start_placed(void *arg, struct farm_task *t, uint64_t now)
{
    send_to(arg, t->placement->on[0].host, t, now);
}

static uint64_t usual_waiting(const struct dispatch *d)
{
    return d->ops->waiting(d->arg) + retry_policy_counts(d->retry_policy)->again;
}

/* One task to each host in turn, so that a few tasks spread over all hosts. A host that still has
 * room when the tasks run out stays on the list. */
static void fill_ahead_of(struct dispatch *d, const struct farm_task *placed, uint64_t now)
{
    struct dispatch_host *h;

    while ((h = TAILQ_FIRST(&d->to_fill)) && usual_waiting(d) &&
           (!placed || d->ops->precedes(d->arg, placed))) {
        TAILQ_REMOVE(&d->to_fill, h, in_to_fill);
        h->to_fill = false;
        if (give_one(d, h, now))
            fill_soon(d, h);
    }
}

/* By taking the slots, one by one, of which a usual task needs several at once. */
static bool would_starve_usual(const struct dispatch *d, const struct farm_task *t)
{
    return !t->shape.gpus && t->shape.cpus < d->options->slots_each && d->ops->precedes(d->arg, t);
}

static void review_running(const struct dispatch_host *h, uint64_t now)
{
    for (const struct farm_task *t = TAILQ_FIRST(&h->tasks); t && host_health_is_failing(h->health);
         t = TAILQ_NEXT(t, entry))
        host_health_running(h->health, t, now);
}

void dispatch_assign(struct dispatch *d, bool all, uint64_t now)
{
    struct dispatch_host *h;

    health_table_review(retry_policy_health(d->retry_policy));
    for (h = all ? TAILQ_FIRST(&d->all) : NULL; h; h = TAILQ_NEXT(h, in_all)) {
        if (is_open(h))
            review_running(h, now);
        fill_soon(d, h);
    }
    for (struct farm_task *t; (t = retry_policy_next_placed(d->retry_policy));)
        packer_add(d->packer, t);
    packer_begin_round(d->packer, all);
    for (const struct farm_task *next; (next = packer_next(d->packer));) {
        fill_ahead_of(d, next, now);
        if (would_starve_usual(d, next))
            packer_pass(d->packer);
        else
            packer_take_turn(d->packer, d->sent, now);
    }
    fill_ahead_of(d, NULL, now);
}

void dispatch_place(struct dispatch *d, struct farm_task *t)
{
    packer_add(d->packer, t);
}

uint64_t dispatch_placed_waiting(const struct dispatch *d)
{
    return packer_count(d->packer);
}

size_t dispatch_demand(const struct dispatch *d, struct task_demand **list)
{
    return packer_demand(d->packer, list);
}

uint64_t dispatch_room(const struct dispatch *d, const void *job, const struct task_shape *s,
                       bool when_empty, uint64_t now)
{
    const struct dispatch_host *h;
    uint64_t ranks = 0;

    TAILQ_FOREACH (h, &d->all, in_all) {
        if (h->job != job)
            continue;

        struct host_amounts spare = task_fit_hoped_for(h);
        bool barred = host_health_is_faulty(h->health) && !host_health_admits(h->health, now);

        if (!when_empty)
            spare = task_fit_less(spare, task_fit_busy(h, d->options->slots_each));
        if (h->state != HOST_DOWN && !h->closed && !barred && suits(d, h, s, now))
            ranks += task_fit_ranks(s, spare);
    }
    return ranks / task_shape_ranks(s);
}

struct task_dismissal {
    struct retry_policy *retry_policy;
    task_shape_check *check;
    bool (*is_cancelled)(void *arg, uint64_t id);
    void *arg;
};

static bool dismiss_if_due(void *arg, struct farm_task *t)
{
    const struct task_dismissal *s = arg;
    struct error why;

    if (s->check ? s->check(s->arg, &t->shape, &why) == 0 : !s->is_cancelled(s->arg, t->id))
        return false;
    retry_policy_dismiss(s->retry_policy, t, s->check ? OUTCOME_FAILED : OUTCOME_CANCELLED,
                         s->check ? why.text : NULL);
    return true;
}

void dispatch_refuse(struct dispatch *d, task_shape_check *check, void *arg)
{
    packer_sift(d->packer, check, arg, dismiss_if_due,
                &(struct task_dismissal){d->retry_policy, check, NULL, arg});
}

void dispatch_cancel(struct dispatch *d, bool (*is_cancelled)(void *arg, uint64_t id),
                     void (*end)(struct dispatch_host *h, uint64_t id), void *arg)
{
    struct dispatch_host *h;
    struct farm_task *t;

    packer_sift(d->packer, NULL, NULL, dismiss_if_due,
                &(struct task_dismissal){d->retry_policy, NULL, is_cancelled, arg});
    retry_policy_cancel(d->retry_policy, is_cancelled, arg);
    TAILQ_FOREACH (h, &d->all, in_all) {
        TAILQ_FOREACH (t, &h->tasks, entry) {
            if (!t->is_cancelled && is_cancelled(arg, t->id)) {
                t->is_cancelled = true;
                end(h, t->id);
            }
        }
    }
}

static uint64_t waiting_here(const struct dispatch *d)
{
    return usual_waiting(d) + packer_count(d->packer);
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
    struct farm_load load = {.out = d->out, .running = d->out, .placed = packer_count(d->packer)};
    unsigned each = d->options->slots_each;
    const struct dispatch_host *h;

    TAILQ_FOREACH (h, &d->all, in_all) {
        unsigned running = MIN(h->usual, h->task_slots);
        unsigned busy = running * each + (unsigned)h->placed.slots;
        bool aside = host_health_is_aside(h->health);

        load.running -= h->usual - running;
        load.busy_slots += busy;
        load.slots += is_open(h) && !aside ? MAX(h->task_slots * each, busy) : busy;
        load.task_slots += is_open(h) && !aside ? h->task_slots : running;
        load.viable += h->state != HOST_DOWN && !aside;
    }
    load.waiting = waiting_here(d) + d->out - load.running;
    return load;
}

void dispatch_visit_out(const struct dispatch *d,
                        void (*visit)(void *arg, const struct farm_task *t, const char *host,
                                      bool runs),
                        void *arg)
{
    const struct dispatch_host *h;
    const struct farm_task *t;

    TAILQ_FOREACH (h, &d->all, in_all) {
        unsigned usual = 0;

        TAILQ_FOREACH (t, &h->tasks, entry)
            visit(arg, t, h->name, t->placement || usual++ < h->task_slots);
    }
}

void dispatch_note_running(struct dispatch *d, uint64_t sent_before,
                           void (*note)(void *arg, const struct farm_task *t, const char *host),
                           void *arg)
{
    struct dispatch_host *h;

    TAILQ_FOREACH (h, &d->all, in_all) {
        struct farm_task *t = TAILQ_FIRST(&h->tasks);

        for (unsigned usual = 0; t && (t->placement || usual++ < h->task_slots);
             t = TAILQ_NEXT(t, entry)) {
            if (!t->noted_running &&
                t->sent_at + (t->placement ? 2 * QT_GRANT_WAIT_MS : 0) < sent_before) {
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
    static const struct packer_ops packer_ops = {admits_placed, start_placed};
    struct dispatch *d = xcalloc(1, sizeof *d);

    *d = (struct dispatch){.options = o, .retry_policy = policy, .ops = ops, .arg = arg};
    TAILQ_INIT(&d->all);
    TAILQ_INIT(&d->to_fill);
    d->packer = packer_new(&d->all, o->slots_each, &packer_ops, d);
    return d;
}

void dispatch_free(struct dispatch *d)
{
    packer_free(d->packer);
    free(d);
}
