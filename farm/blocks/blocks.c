#include "farm/blocks/blocks.h"

#include <stdlib.h>

#include "farm/blocks/pool.h"
#include "lib/util/table.h"

enum {
    FAILURES_MAX = 5,        /* in a row, while no block works */
    LOOK_FOR_TAGS_MS = 3000, /* anyone can call, so calls alone may not have us ask more often */
    LEAVE_MS = 10000,
    TELL_SILENCE_MS = 3000,  /* by then the scheduler has usually said more */
    TELL_LIMITED_MS = 15000, /* ... also of a block that it was killing for memory */
    DOWN_SHARE = 20,         /* a block is replaced once it has lost this share of its slots */
};

struct pool_census {
    unsigned coming;
    unsigned viable; /* blocks that are linked, or have worked and not yet gone */
};

static void on_called(void *arg, unsigned number, struct conn *c)
{
    struct blocks *b = arg;
    struct block *k = pool_find(b, number);

    if (!k || k->phase > BLOCK_LINKED || b->closing) {
        listener_turn_away(c, QT_BYE_JOB_OVER);
        return;
    }
    if (k->farm_job && !fingerprint_equal(&k->key, conn_peer(c))) {
        pool_tell_loss(b, k, "was started again", "");
        block_listener_forget(b->block_listener, &k->key);
        pool_drop_farm_job(k);
    }
    if (!k->farm_job) {
        k->farm_job = farm_job_new(b->core, k->request.time_ms);
        k->farm_job->granted_a_slot = k->request.memory_a_slot;
        k->farm_job->is_for_gpus = k->request.holds_gpus;
        k->key = *conn_peer(c);
        k->needed_at = pool_now(b);
        pool_enter(b, k, BLOCK_LINKED);
    } else if (k->told_silent) {
        recorder_note(b->core->recorder, "block %s is linked again", k->job.id);
    }
    k->told_silent = false;
    k->gone_at = 0;
    wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
    farm_job_attach(k->farm_job, c);
}

static void on_stranger(void *arg)
{
    struct blocks *b = arg;

    b->wants_tags = true;
    b->look_every = MIN(b->look_every, LOOK_FOR_TAGS_MS);
}

static void retire(struct block *k)
{
    k->retired = true;
    farm_job_close(k->farm_job);
}

/* Only below the most blocks could another make up for its hosts. A host that is lost in one block
 * after another would otherwise have us replace them for ever. */
static void retire_if_hosts_lost(struct blocks *b, struct block *k, const struct block_facts *f,
                                 uint64_t waiting)
{
    size_t known = b->lost_hosts.count;

    if (k->retired || !f->task_slots_down || f->task_slots_down * DOWN_SHARE < f->task_slots ||
        waiting < f->task_slots || b->count < b->core->options->max_blocks)
        return;
    for (const struct farm_host *h = k->farm_job->hosts;
         h < k->farm_job->hosts + k->farm_job->count; h++)
        if (h->host.state == HOST_DOWN &&
            (h->host.has_ended_task || !strv_has(&b->lost_hosts, h->host.name)))
            strv_add(&b->lost_hosts, h->host.name);
    if (b->lost_hosts.count == known)
        return;
    retire(k);
    recorder_note(b->core->recorder,
                  "block %s has lost hosts, and is replaced when its tasks have ended", k->job.id);
}

static void notice_silence(struct blocks *b, struct block *k, uint64_t now)
{
    if (k->farm_job->broken_at == NEVER)
        return;
    if (k->silent_since != k->farm_job->broken_at)
        pool_look_soon(b);
    k->silent_since = k->farm_job->broken_at;
    if (k->told_silent || k->gone_at || farm_job_has_expired(k->farm_job) ||
        now - k->silent_since < (k->farm_job->memory_a_slot ? TELL_LIMITED_MS : TELL_SILENCE_MS))
        return;
    recorder_note(b->core->recorder, "block %s: link-lost: %s; it may call again", k->job.id,
                  k->farm_job->why_broken);
    k->told_silent = true;
}

/* A block in which nothing works is another matter, and counts as a failure. */
static void check_fit(struct blocks *b, struct block *k, const struct block_facts *f, uint64_t now)
{
    struct block_need lacking;
    struct error why;

    if (!k->is_unproven || k->retired || !k->farm_job->introduced ||
        (f->task_slots && !f->task_slots_open))
        return;
    if (block_is_misfit(k, now, &lacking, &why)) {
        recorder_note(b->core->recorder, "%s; it cannot hold the tasks that it is for", why.text);
        refusals_add_misfit(&b->refusals, &lacking, why.text, now);
        retire(k);
    } else if (block_has_told_all(k)) {
        refusals_forgive(&b->refusals, &k->need);
        k->is_unproven = false;
    }
}

static void tend_linked(struct blocks *b, struct block *k, struct backlog *l, uint64_t waiting)
{
    uint64_t now = pool_now(b);

    farm_job_tend(k->farm_job);

    struct block_facts f = block_facts(k, now);
    if (f.has_worked && !k->has_worked)
        b->failures = 0;
    k->has_worked |= f.has_worked;
    notice_silence(b, k, now);
    retire_if_hosts_lost(b, k, &f, waiting);
    check_fit(b, k, &f, now);
    backlog_offer(l, k, now);
    if (f.tasks || k->serves)
        k->needed_at = now;

    enum block_verdict verdict = block_judge(k, &f, now);
    if (verdict == BLOCK_KEEP)
        return;
    if (verdict == BLOCK_LOST)
        pool_tell_loss(b, k, "is given up", k->farm_job->failed ? "" : k->farm_job->why_broken);
    else if (verdict == BLOCK_USELESS && waiting && !k->retired)
        pool_count_failure(b, "block %s ran no task: %s", k->job.id,
                           f.task_slots && !f.has_time ? "it had too little time left for one"
                                                       : "none of its hosts can take one");
    pool_enter(b, k,
               verdict == BLOCK_LOST || k->farm_job->broken_at != NEVER ? BLOCK_DELETING
                                                                        : BLOCK_LEAVING);
}

static void tend_coming(struct blocks *b, struct block *k, struct backlog *l)
{
    uint64_t now = pool_now(b);

    /* The start hook and the gateway each have this long, and then give their own reports. */
    uint64_t patience = 3 * b->core->settings.launch_timeout;

    backlog_offer(l, k, now);
    if (k->serves)
        k->needed_at = now;
    if (now - k->needed_at >= b->core->options->idle_timeout) {
        pool_enter(b, k, BLOCK_DELETING);
    } else if (k->since != NEVER && now - k->since > patience) {
        pool_count_failure(b, "block %s has run for %s and has not called", k->job.id,
                           amount_of_us((now - k->since) * 1000).s);
        pool_enter(b, k, BLOCK_DELETING);
    }
}

/* A task that a present block can run is left to it. */
static int check_shape(void *arg, const struct task_shape *s, struct error *err)
{
    const struct blocks *b = arg;
    struct block_need need = backlog_need(s, b->wish->slots_each);
    const struct error *why = refusals_find(&b->refusals, &need, pool_now(b));
    const struct block *k;

    if (!why)
        return 0;
    TAILQ_FOREACH (k, &b->all, entry)
        if (k->farm_job && dispatch_room(b->core->dispatch, k->farm_job, s, true, pool_now(b)))
            return 0;
    return refusals_explain(s, why->text, err);
}

/* If the scheduler only objects to the blocks of some tasks, the others go on. */
static void give_up(struct blocks *b)
{
    error_prefix(&b->last_failure, "%u blocks in a row have failed; the last", b->failures);
    b->failed = !b->suspect.ranks;
    if (b->failed)
        return;
    pool_refuse(b, &b->suspect, b->last_failure.text);
    b->failures = 0;
    b->submit_at = 0;
}

static void make_way(struct blocks *b, const struct backlog *l, const struct backlog_row *row)
{
    struct block *k =
        backlog_victim(l, row, &b->all, b->wish, b->core->options->idle_timeout, pool_now(b));
    struct buf shape = {0};

    if (!k)
        return;
    task_shape_describe(&row->demand.shape, &shape);
    if (!b->wish->quiet)
        recorder_note(b->core->recorder, "block %s makes way for one that suits tasks of %s",
                      k->job.id, buf_str(&shape));
    buf_free(&shape);
    if (k->farm_job)
        retire(k);
    else
        pool_enter(b, k, BLOCK_DELETING);
}

/* Tasks that no block holds, and that the scheduler has not been asked about. */
static const struct backlog_row *find_unchecked(const struct blocks *b, const struct backlog *l)
{
    for (const struct backlog_row *row = l->rows; row < l->rows + l->count; row++)
        if (!row->holders && !row->is_usual && !refusals_has_grant(&b->refusals, &row->need) &&
            row - l->rows < REFUSALS_KEPT)
            return row;
    return NULL;
}

static void serve_backlog(struct blocks *b, const struct backlog *l)
{
    const struct backlog_row *row = backlog_next(l);
    const struct backlog_row *unchecked = find_unchecked(b, l);

    if (row && b->count < b->core->options->max_blocks)
        scheduler_calls_submit(b, row);
    else if (unchecked)
        scheduler_calls_check(b, unchecked);
    else if (row)
        make_way(b, l, row);
}

static void run_next_call(struct blocks *b, const struct backlog *l, const struct pool_census *c)
{
    uint64_t now = pool_now(b);
    bool giving_up = b->failures >= FAILURES_MAX && !c->viable;

    if (giving_up && !c->coming && l->count && !b->failed)
        give_up(b);
    if (scheduler_calls_remove(b, now))
        return;
    if (!giving_up && now >= b->submit_at)
        serve_backlog(b, l);
    if (!b->call && (b->inquiring || now >= b->looked_at + b->look_every))
        scheduler_calls_look(b, now);
}

void blocks_tend(struct blocks *b, bool wanted)
{
    struct pool_census census = {0};
    struct backlog backlog = {0};
    uint64_t waiting = 0;
    struct block *k;

    if (wanted && !b->closing) {
        if (refusals_any(&b->refusals, pool_now(b)))
            dispatch_refuse(b->core->dispatch, check_shape, b);
        backlog_read(&backlog, b->core, &b->refusals, pool_now(b));
        waiting = backlog.usual + dispatch_placed_waiting(b->core->dispatch);
    }
    TAILQ_FOREACH (k, &b->all, entry) {
        if (k->phase == BLOCK_COMING)
            tend_coming(b, k, &backlog);
        else if (k->phase == BLOCK_LINKED)
            tend_linked(b, k, &backlog, waiting);
        else if (k->phase == BLOCK_LEAVING && pool_now(b) - k->since > LEAVE_MS)
            pool_enter(b, k, BLOCK_DELETING);
        census.coming += k->phase == BLOCK_COMING;
        census.viable += k->phase == BLOCK_LINKED || k->has_worked;
    }
    if (!b->call)
        run_next_call(b, &backlog, &census);
}

const struct error *blocks_failure(const struct blocks *b)
{
    return b->failed ? &b->last_failure : NULL;
}

void blocks_close(struct blocks *b)
{
    struct block *k;

    b->closing = true;
    block_listener_withdraw(b->block_listener);
    TAILQ_FOREACH (k, &b->all, entry)
        if (k->phase <= BLOCK_LINKED)
            pool_enter(b, k,
                       k->farm_job && k->farm_job->broken_at == NEVER ? BLOCK_LEAVING
                                                                      : BLOCK_DELETING);
}

bool blocks_closed(const struct blocks *b)
{
    return !b->count && block_listener_withdrawn(b->block_listener);
}

void blocks_inquire(struct blocks *b)
{
    b->inquiring = true;
    b->inquiry_sent = false;
}

bool blocks_inquiring(const struct blocks *b)
{
    return b->inquiring;
}

void blocks_explain(const struct blocks *b, void (*tell)(void *arg, const char *line), void *arg)
{
    const struct block *k;
    struct error line;

    TAILQ_FOREACH (k, &b->all, entry) {
        if (!*k->job.id)
            error_set(&line, "qsub has not answered yet");
        else if (k->phase == BLOCK_COMING && k->job.state == BATCH_RUNNING)
            error_set(&line, "block %s has started, and has not called yet", k->job.id);
        else if (k->phase == BLOCK_COMING)
            error_set(&line, "block %s is still queued%s%s", k->job.id, *k->job.words ? ": " : "",
                      k->job.words);
        else if (k->phase == BLOCK_LINKED && k->farm_job->broken_at != NEVER)
            error_set(&line, "block %s is silent: %s", k->job.id, k->farm_job->why_broken);
        else
            continue;
        tell(arg, line.text);
    }
    if (b->unanswered) {
        error_set(&line, "the scheduler does not answer: %s", b->last_unanswered.text);
        tell(arg, line.text);
    }
    if (b->failures)
        tell(arg, b->last_failure.text);
}

struct blocks *blocks_new(struct farm_core *core, const struct block_wish *wish,
                          const struct block_request *usual, struct error *err)
{
    static const struct block_listener_ops ops = {on_called, on_stranger};
    struct blocks *b = xcalloc(1, sizeof *b);

    *b = (struct blocks){.core = core, .wish = wish, .usual = usual};
    TAILQ_INIT(&b->all);
    b->block_listener = block_listener_open(core->loop, &core->settings, &ops, b, err);
    if (b->block_listener)
        return b;
    free(b);
    return NULL;
}

void blocks_free(struct blocks *b)
{
    if (!b)
        return;
    work_abandon(b->call);
    for (struct block *k = TAILQ_FIRST(&b->all), *next; k; k = next) {
        next = TAILQ_NEXT(k, entry);
        if (*k->job.id)
            recorder_note(b->core->recorder, "block %s is left to end by itself", k->job.id);
        pool_forget(b, k);
    }
    block_listener_close(b->block_listener);
    strv_free(&b->lost_hosts);
    free(b);
}
