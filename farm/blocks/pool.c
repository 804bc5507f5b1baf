#include "farm/blocks/pool.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    BACK_OFF_FIRST_MS = 1000,
    BACK_OFF_MOST_MS = 60000,
    LOOK_FIRST_MS = 1000,
};

uint64_t pool_now(const struct blocks *b)
{
    return loop_now(b->core->loop);
}

void pool_look_soon(struct blocks *b)
{
    b->look_every = b->closing ? LOOK_FIRST_MS / 4 : LOOK_FIRST_MS;
}

struct block *pool_find(const struct blocks *b, unsigned number)
{
    struct block *k;

    TAILQ_FOREACH (k, &b->all, entry)
        if (k->number == number)
            return k;
    return NULL;
}

void pool_drop_farm_job(struct block *k)
{
    farm_job_free(k->farm_job);
    k->farm_job = NULL;
}

/* What was refused while a block worked, as under a limit on a user's jobs, may pass now. */
void pool_forget(struct blocks *b, struct block *k)
{
    if (k->has_worked) {
        b->failures = 0;
        b->submit_at = 0;
    }
    pool_drop_farm_job(k);
    TAILQ_REMOVE(&b->all, k, entry);
    b->count--;
    block_request_free(&k->request);
    free(k);
}

void pool_enter(struct blocks *b, struct block *k, enum block_phase phase)
{
    k->phase = phase;
    k->since = pool_now(b);
    if (phase == BLOCK_LEAVING) {
        farm_job_close(k->farm_job);
        resumable_leave(k->farm_job->resumable);
    } else if (phase == BLOCK_DELETING) {
        pool_drop_farm_job(k);
    }
    pool_look_soon(b);
}

void pool_count_failure(struct blocks *b, const char *fmt, ...)
{
    struct error failure = {0};
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(failure.text, sizeof failure.text, fmt, ap);
    va_end(ap);
    if (b->closing || b->failed)
        return;
    if (strcmp(failure.text, b->last_failure.text) != 0)
        recorder_note(b->core->recorder, "%s", failure.text);
    b->last_failure = failure;
    b->submit_at = pool_now(b) + MIN(BACK_OFF_FIRST_MS << MIN(b->failures, 16), BACK_OFF_MOST_MS);
    b->failures++;
    b->suspect = (struct block_need){0};
}

static bool is_usual(const struct blocks *b, const struct block_need *need)
{
    return block_need_covers(&(struct block_need){.ranks = 1, .cpus = b->wish->slots_each}, need);
}

void pool_suspect_need(struct blocks *b, const struct block *k)
{
    if (!is_usual(b, &k->need))
        b->suspect = k->need;
}

void pool_refuse(struct blocks *b, const struct block_need *need, const char *why)
{
    if (is_usual(b, need))
        pool_count_failure(b, "no block can run: %s", why);
    else
        refusals_add(&b->refusals, need, why, pool_now(b));
}

void pool_tell_loss(struct blocks *b, const struct block *k, const char *how, const char *why)
{
    struct block_facts f = block_facts(k, pool_now(b));
    unsigned tasks = 0;

    for (unsigned i = 0; i < k->farm_job->count; i++)
        tasks += dispatch_tasks_sent(&k->farm_job->hosts[i].host);
    if (farm_job_has_expired(k->farm_job) && f.has_worked)
        recorder_note(b->core->recorder, "block %s has reached its time limit", k->job.id);
    else if (farm_job_has_expired(k->farm_job))
        pool_count_failure(b, "block %s reached its time limit (--block-time) before a task ended",
                           k->job.id);
    else if (f.has_worked)
        recorder_note(b->core->recorder, "block %s %s; %u tasks are run again%s%s%s", k->job.id,
                      how, tasks, *why ? " (" : "", why, *why ? ")" : "");
    else
        pool_count_failure(b, "block %s %s before a task had ended%s%s", k->job.id, how,
                           *why ? ": " : "", why);
}
