/* What the pool asks of the scheduler, and what each answer means for its blocks. */
#include <stdlib.h>
#include <string.h>

#include "farm/blocks/pool.h"
#include "farm/blocks/scheduler_thread.h"

enum {
    LOOK_MOST_MS = 30000,
    DELETE_AGAIN_MS = 1000,
    DELETIONS_MAX = 3,
    ACCOUNTING_MS = 20000, /* Grid Engine flushes it every 15 s by default */
};

static void take_submission(struct blocks *b, const struct errand *e)
{
    struct block *k = pool_find(b, e->blocks[0]);

    if (e->failed)
        pool_count_failure(b, "submit a block: %s", e->err.text);
    if (e->failed)
        pool_forget(b, k);
    else
        memcpy(k->job.id, e->jobs[0].id, sizeof k->job.id);
    pool_look_soon(b);
}

static void see_coming(struct blocks *b, struct block *k)
{
    const char *words = k->job.words;

    k->since = k->job.state == BATCH_RUNNING ? MIN(k->since, pool_now(b)) : NEVER;
    if (k->job.state == BATCH_STUCK) {
        pool_count_failure(b, "block %s cannot start: %s", k->job.id, words);
        pool_enter(b, k, BLOCK_DELETING);
    } else if (k->job.state == BATCH_GONE) {
        pool_count_failure(b, "block %s ended before it had linked%s%s", k->job.id,
                           *words ? ": " : "", words);
        pool_forget(b, k);
    }
}

/* Its tasks are not run again until it is known whether one of them was the cause. */
static bool awaits_cause(const struct block *k, const struct batch_job *job, uint64_t now)
{
    bool to_come = !job->accounted && (job->copies_output || k->farm_job->memory_a_slot);

    return to_come && now - k->gone_at < ACCOUNTING_MS && block_facts(k, now).tasks &&
           !farm_job_has_expired(k->farm_job);
}

static void see_ended(struct blocks *b, struct block *k, const struct batch_job *job)
{
    struct block_limit limit;
    const struct farm_host *host;

    k->gone_at = k->gone_at ? k->gone_at : pool_now(b);
    if (job->state == BATCH_GONE && awaits_cause(k, job, pool_now(b)))
        return;
    if (block_find_limit(k, job, &limit, &host)) {
        recorder_note(b->farm_core->recorder, "block %s was ended at a limit%s%s", k->job.id,
                      host ? " on memory, on " : ": ", host ? host->host.name : job->words);
        farm_job_cut_off(k->farm_job, host, &limit);
    } else {
        pool_tell_loss(b, k, "has ended", job->words);
    }
    if (job->state == BATCH_GONE)
        pool_forget(b, k);
    else
        pool_enter(b, k, BLOCK_DELETING);
}

static void see(struct blocks *b, struct block *k, const struct batch_job *job)
{
    block_listener_vouch(b->block_listener, job->tag);
    if (k->phase == BLOCK_COMING) {
        k->job = *job;
        see_coming(b, k);
    } else if (k->phase == BLOCK_LEAVING && job->state == BATCH_GONE) {
        pool_forget(b, k);
    } else if (k->phase == BLOCK_LINKED && k->farm_job->broken_at != NEVER &&
               job->state != BATCH_RUNNING) {
        see_ended(b, k, job);
    }
}

static void take_look(struct blocks *b, const struct errand *e)
{
    if (e->failed && !b->blind)
        recorder_note(b->farm_core->recorder,
                      "the scheduler does not answer, so blocks are kept: %s", e->err.text);
    b->blind = e->failed;
    b->blindness = e->err;
    b->inquiring &= !b->inquiry_sent;
    b->looked_at = pool_now(b);
    for (size_t i = 0; !e->failed && i < e->count; i++) {
        struct block *k = pool_find(b, e->blocks[i]);

        if (k)
            see(b, k, &e->jobs[i]);
    }
}

static void take_removal(struct blocks *b, const struct errand *e)
{
    for (size_t i = 0; i < e->count; i++) {
        struct block *k = pool_find(b, e->blocks[i]);

        k->since = pool_now(b) + DELETE_AGAIN_MS;
        if (e->failed && ++k->deletions < DELETIONS_MAX)
            continue;
        if (e->failed)
            recorder_note(b->farm_core->recorder, "block %s is left to end by itself: %s",
                          k->job.id, e->err.text);
        pool_forget(b, k);
    }
}

static void on_errand_done(void *arg, const struct errand *e)
{
    struct blocks *b = arg;

    b->errand = NULL;
    if (e->kind == ERRAND_SUBMIT)
        take_submission(b, e);
    else if (e->kind == ERRAND_LOOK)
        take_look(b, e);
    else
        take_removal(b, e);
    timer_soon(b->farm_core->tick);
}

void scheduler_calls_submit(struct blocks *b)
{
    struct errand *e = errand_new(ERRAND_SUBMIT, b->order->system, 1);
    struct block *k = xcalloc(1, sizeof *k);
    struct strv avoid = {0};

    *k = (struct block){.number = ++b->last_number, .since = NEVER, .needed_at = pool_now(b)};
    TAILQ_INSERT_TAIL(&b->all, k, entry);
    b->count++;
    host_health_list_aside(retry_policy_health(b->farm_core->retry_policy), &avoid);
    block_request_arguments(b->order, &avoid, &e->args);
    strv_free(&avoid);
    e->blocks[0] = k->number;
    e->script = block_listener_script(b->block_listener, k->number);
    b->errand = errand_start(e, b->farm_core->loop, on_errand_done, b);
}

static bool concerns(const struct block *k, enum errand_kind kind, uint64_t now)
{
    if (kind == ERRAND_REMOVE)
        return k->phase == BLOCK_DELETING && now >= k->since;
    return k->phase != BLOCK_DELETING && (!k->farm_job || k->farm_job->broken_at != NEVER);
}

/* Returns false if it concerns no block. */
static bool send_errand(struct blocks *b, enum errand_kind kind, uint64_t now)
{
    struct errand *e = NULL;
    bool reason_asked = false;
    struct block *k;

    TAILQ_FOREACH (k, &b->all, entry) {
        if (!concerns(k, kind, now))
            continue;

        char *log = block_listener_log(b->block_listener, k->number);
        bool coming = k->phase == BLOCK_COMING;
        e = e ? e : errand_new(kind, b->order->system, b->count);
        e->jobs[e->count] = k->job;
        e->jobs[e->count].wants_reason = coming && b->inquiring && !reason_asked;
        e->jobs[e->count].wants_tag = k->phase <= BLOCK_LINKED && b->wants_tags;
        e->jobs[e->count].wants_end =
            coming || (k->phase == BLOCK_LINKED && block_facts(k, now).tasks);
        reason_asked |= coming && k->job.state == BATCH_WAITING;
        e->blocks[e->count++] = k->number;
        strv_add(&e->logs, log);
        free(log);
    }
    if (e)
        b->errand = errand_start(e, b->farm_core->loop, on_errand_done, b);
    return e;
}

void scheduler_calls_look(struct blocks *b, uint64_t now)
{
    b->inquiry_sent = b->inquiring;
    if (send_errand(b, ERRAND_LOOK, now))
        b->look_every = b->closing ? b->look_every : MIN(b->look_every * 3 / 2, LOOK_MOST_MS);
    else
        b->inquiring = false;
    b->wants_tags = false;
}

bool scheduler_calls_remove(struct blocks *b, uint64_t now)
{
    return send_errand(b, ERRAND_REMOVE, now);
}
