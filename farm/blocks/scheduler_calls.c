/* What the pool asks of the scheduler, and what each answer means for its blocks. */
#include <stdlib.h>
#include <string.h>

#include "farm/blocks/pool.h"
#include "farm/blocks/scheduler_thread.h"
#include "lib/util/table.h"

enum {
    LOOK_MOST_MS = 30000,
    DELETE_AGAIN_MS = 1000,
    DELETIONS_MAX = 3,
    ACCOUNTING_MS = 20000, /* Grid Engine flushes it every 15 s by default */
};

static void on_call_done(void *arg, const struct scheduler_call *call);

static struct block *submit(struct blocks *b, const struct block_request *request,
                            const struct block_need *need, unsigned tasks)
{
    struct scheduler_call *call = scheduler_call_new(CALL_SUBMIT, b->wish->system, 1);
    struct block *k = xcalloc(1, sizeof *k);
    struct strv avoid = {0};

    *k = (struct block){.number = ++b->last_number, .since = NEVER, .need = *need, .tasks = tasks};
    k->needed_at = k->submitted_at = pool_now(b);
    block_request_copy(&k->request, request);
    TAILQ_INSERT_TAIL(&b->all, k, entry);
    b->count++;
    health_table_list_aside(retry_policy_health(b->core->retry_policy), &avoid);
    block_request_arguments(request, &avoid, &call->args);
    strv_free(&avoid);
    call->blocks[0] = k->number;
    call->script = block_listener_script(b->block_listener, k->number);
    b->call = scheduler_call_start(call, b->core->loop, on_call_done, b);
    return k;
}

static void take_shape(struct blocks *b, const struct scheduler_call *call)
{
    if (call->answer == BLOCK_UNANSWERED) {
        pool_count_failure(b, "submit a block: %s", call->err.text);
    } else if (call->answer == BLOCK_REFUSED) {
        pool_refuse(b, &call->need, call->err.text);
    } else {
        refusals_add_grant(&b->refusals, &call->need);
        if (call->is_to_submit && !b->closing)
            submit(b, &call->request, &call->need, call->tasks)->is_unproven = true;
    }
}

static void tell_shape(struct blocks *b, const struct block *k)
{
    const struct block_need *n = &k->need;
    struct task_shape s = {n->cpus, n->gpus, n->ranks > 1 ? n->ranks : 0, n->memory, n->time_ms};
    struct buf shape = {0};

    task_shape_describe(&s, &shape);
    recorder_note(b->core->recorder, "block %s asks for %u slot%s and %s, for tasks of %s",
                  k->job.id, k->request.slots, k->request.slots == 1 ? "" : "s",
                  amount_of_us(k->request.time_ms * 1000).s, buf_str(&shape));
    buf_free(&shape);
}

static void take_submission(struct blocks *b, const struct scheduler_call *call)
{
    struct block *k = pool_find(b, call->blocks[0]);

    pool_look_soon(b);
    if (call->failed) {
        pool_count_failure(b, "submit a block: %s", call->err.text);
        pool_suspect_need(b, k);
        pool_forget(b, k);
        return;
    }
    memcpy(k->job.id, call->jobs[0].id, sizeof k->job.id);
    if (k->is_unproven && !b->wish->quiet)
        tell_shape(b, k);
}

static void see_coming(struct blocks *b, struct block *k)
{
    const char *words = k->job.words;

    k->since = k->job.state == BATCH_RUNNING ? MIN(k->since, pool_now(b)) : NEVER;
    if (k->job.state == BATCH_STUCK) {
        pool_count_failure(b, "block %s cannot start: %s", k->job.id, words);
        pool_suspect_need(b, k);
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
        recorder_note(b->core->recorder, "block %s was ended at a limit%s%s", k->job.id,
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

static void take_look(struct blocks *b, const struct scheduler_call *call)
{
    if (call->failed && !b->unanswered)
        recorder_note(b->core->recorder, "the scheduler does not answer, so blocks are kept: %s",
                      call->err.text);
    b->unanswered = call->failed;
    b->last_unanswered = call->err;
    b->inquiring &= !b->inquiry_sent;
    b->looked_at = pool_now(b);
    for (size_t i = 0; !call->failed && i < call->count; i++) {
        struct block *k = pool_find(b, call->blocks[i]);

        if (k)
            see(b, k, &call->jobs[i]);
    }
}

static void take_removal(struct blocks *b, const struct scheduler_call *call)
{
    for (size_t i = 0; i < call->count; i++) {
        struct block *k = pool_find(b, call->blocks[i]);

        k->since = pool_now(b) + DELETE_AGAIN_MS;
        if (call->failed && ++k->deletions < DELETIONS_MAX)
            continue;
        if (call->failed)
            recorder_note(b->core->recorder, "block %s is left to end by itself: %s", k->job.id,
                          call->err.text);
        pool_forget(b, k);
    }
}

static void on_call_done(void *arg, const struct scheduler_call *call)
{
    struct blocks *b = arg;

    b->call = NULL;
    if (call->kind == CALL_SHAPE)
        take_shape(b, call);
    else if (call->kind == CALL_SUBMIT)
        take_submission(b, call);
    else if (call->kind == CALL_LOOK)
        take_look(b, call);
    else
        take_removal(b, call);
    timer_soon(b->core->tick);
}

static void shape(struct blocks *b, const struct backlog_row *row, bool is_to_submit)
{
    struct scheduler_call *call = scheduler_call_new(CALL_SHAPE, b->wish->system, 1);

    call->wish = *b->wish;
    call->need = row->need;
    call->tasks = is_to_submit ? block_wish_tasks(b->wish, &row->need, row->left) : 1;
    call->is_to_submit = is_to_submit;
    b->call = scheduler_call_start(call, b->core->loop, on_call_done, b);
}

void scheduler_calls_submit(struct blocks *b, const struct backlog_row *row)
{
    if (row->is_usual && b->usual)
        submit(b, b->usual, &row->need, b->usual->parts.ranks);
    else
        shape(b, row, true);
}

void scheduler_calls_check(struct blocks *b, const struct backlog_row *row)
{
    shape(b, row, false);
}

static bool concerns(const struct block *k, enum scheduler_call_kind kind, uint64_t now)
{
    if (kind == CALL_REMOVE)
        return k->phase == BLOCK_DELETING && now >= k->since;
    return k->phase != BLOCK_DELETING && (!k->farm_job || k->farm_job->broken_at != NEVER);
}

/* Returns false if it concerns no block. */
static bool send_call(struct blocks *b, enum scheduler_call_kind kind, uint64_t now)
{
    struct scheduler_call *call = NULL;
    bool reason_asked = false;
    struct block *k;

    TAILQ_FOREACH (k, &b->all, entry) {
        if (!concerns(k, kind, now))
            continue;

        char *log = block_listener_log(b->block_listener, k->number);
        bool coming = k->phase == BLOCK_COMING;
        call = call ? call : scheduler_call_new(kind, b->wish->system, b->count);
        call->jobs[call->count] = k->job;
        call->jobs[call->count].wants_reason = coming && b->inquiring && !reason_asked;
        call->jobs[call->count].wants_tag = k->phase <= BLOCK_LINKED && b->wants_tags;
        call->jobs[call->count].wants_end =
            coming || (k->phase == BLOCK_LINKED && block_facts(k, now).tasks);
        reason_asked |= coming && k->job.state == BATCH_WAITING;
        call->blocks[call->count++] = k->number;
        strv_add(&call->logs, log);
        free(log);
    }
    if (call)
        b->call = scheduler_call_start(call, b->core->loop, on_call_done, b);
    return call;
}

void scheduler_calls_look(struct blocks *b, uint64_t now)
{
    b->inquiry_sent = b->inquiring;
    if (send_call(b, CALL_LOOK, now))
        b->look_every = b->closing ? b->look_every : MIN(b->look_every * 3 / 2, LOOK_MOST_MS);
    else
        b->inquiring = false;
    b->wants_tags = false;
}

bool scheduler_calls_remove(struct blocks *b, uint64_t now)
{
    return send_call(b, CALL_REMOVE, now);
}
