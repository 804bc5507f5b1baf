#include "cmd/farm/blocks.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/farm/block.h"
#include "cmd/farm/clerk.h"
#include "cmd/farm/reception.h"
#include "cmd/table.h"

enum {
    FAILURES_MAX = 5, /* in a row, while no block works */
    BACK_OFF_FIRST_MS = 1000,
    BACK_OFF_MOST_MS = 60000,
    LOOK_FIRST_MS = 1000, /* after any change; the scheduler is then asked less and less often */
    LOOK_MOST_MS = 30000,
    LOOK_FOR_TAGS_MS = 3000, /* anyone can call, so calls alone may not have us ask more often */
    LEAVE_MS = 10000,
    TELL_SILENCE_MS = 3000, /* by then the scheduler has usually said more */
    DELETIONS_MAX = 3,
    DOWN_SHARE = 20, /* a block is replaced once it has lost this share of its slots */
};

struct blocks {
    struct yard *yard;
    const struct order *order;
    struct reception *reception;
    TAILQ_HEAD(, block) all;
    unsigned count, last_number;
    struct work *errand;
    bool closing;

    uint64_t submit_at, looked_at, look_every;
    bool wants_tags, inquiring, inquiry_sent, blind;
    struct error blindness;
    struct strv lost_hosts; /* each has cost a block already */

    unsigned failures;
    struct error last_failure;
    bool failed;
};

/* What all blocks together can do. */
struct capacity {
    uint64_t free_lanes;
    unsigned coming;
    unsigned hopes; /* blocks that are linked, or have worked and not yet gone */
};

static uint64_t now_of(const struct blocks *b)
{
    return loop_now(b->yard->loop);
}

static void look_soon(struct blocks *b)
{
    b->look_every = b->closing ? LOOK_FIRST_MS / 4 : LOOK_FIRST_MS;
}

static struct block *find(const struct blocks *b, unsigned number)
{
    struct block *k;

    TAILQ_FOREACH (k, &b->all, entry)
        if (k->number == number)
            return k;
    return NULL;
}

static void drop_depot(struct block *k)
{
    depot_free(k->depot);
    k->depot = NULL;
}

/* What was refused while a block worked, as under a limit on a user's jobs, may pass now. */
static void forget(struct blocks *b, struct block *k)
{
    if (k->has_worked) {
        b->failures = 0;
        b->submit_at = 0;
    }
    drop_depot(k);
    TAILQ_REMOVE(&b->all, k, entry);
    b->count--;
    free(k);
}

static void enter(struct blocks *b, struct block *k, enum block_phase phase)
{
    k->phase = phase;
    k->since = now_of(b);
    if (phase == BLOCK_LEAVING) {
        depot_close(k->depot);
        tether_leave(k->depot->tether);
    } else if (phase == BLOCK_DELETING) {
        drop_depot(k);
    }
    look_soon(b);
}

PRINTF_LIKE(2, 3) static void count_failure(struct blocks *b, const char *fmt, ...)
{
    struct error failure = {0};
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(failure.text, sizeof failure.text, fmt, ap);
    va_end(ap);
    if (b->closing || b->failed)
        return;
    if (strcmp(failure.text, b->last_failure.text) != 0)
        ledger_note(b->yard->ledger, "%s", failure.text);
    b->last_failure = failure;
    b->submit_at = now_of(b) + MIN(BACK_OFF_FIRST_MS << MIN(b->failures, 16), BACK_OFF_MOST_MS);
    b->failures++;
}

static void tell_loss(struct blocks *b, const struct block *k, const char *how, const char *why)
{
    struct block_facts f = block_facts(k, now_of(b));

    if (f.has_worked)
        ledger_note(b->yard->ledger, "block %s %s%s%s; %u tasks are run again", k->job.id, how,
                    *why ? ": " : "", why, f.tasks);
    else
        count_failure(b, "block %s %s before a task had ended%s%s", k->job.id, how,
                      *why ? ": " : "", why);
}

static void on_called(void *arg, unsigned number, struct conn *c)
{
    struct blocks *b = arg;
    struct block *k = find(b, number);

    if (!k || k->phase > BLOCK_LINKED || b->closing) {
        gate_turn_away(c, QT_BYE_JOB_OVER);
        return;
    }
    if (k->depot && !fingerprint_equal(&k->key, conn_peer(c))) {
        tell_loss(b, k, "was started again", "");
        reception_forget(b->reception, &k->key);
        drop_depot(k);
    }
    if (!k->depot) {
        k->depot = depot_new(b->yard, b->order->time_ms);
        k->key = *conn_peer(c);
        k->needed_at = now_of(b);
        enter(b, k, BLOCK_LINKED);
    } else if (k->told_silent) {
        ledger_note(b->yard->ledger, "block %s is linked again", k->job.id);
    }
    k->told_silent = false;
    wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
    depot_attach(k->depot, c);
}

static void on_stranger(void *arg)
{
    struct blocks *b = arg;

    b->wants_tags = true;
    b->look_every = MIN(b->look_every, LOOK_FOR_TAGS_MS);
}

static void take_submission(struct blocks *b, const struct errand *e)
{
    struct block *k = find(b, e->blocks[0]);

    if (e->failed)
        count_failure(b, "submit a block: %s", e->err.text);
    if (e->failed)
        forget(b, k);
    else
        memcpy(k->job.id, e->jobs[0].id, sizeof k->job.id);
    look_soon(b);
}

static void see_coming(struct blocks *b, struct block *k)
{
    const char *words = k->job.words;

    reception_vouch(b->reception, k->job.tag);
    k->since = k->job.state == BATCH_RUNNING ? MIN(k->since, now_of(b)) : NEVER;
    if (k->job.state == BATCH_STUCK) {
        count_failure(b, "block %s cannot start: %s", k->job.id, words);
        enter(b, k, BLOCK_DELETING);
    } else if (k->job.state == BATCH_GONE) {
        count_failure(b, "block %s ended before it had linked%s%s", k->job.id, *words ? ": " : "",
                      words);
        forget(b, k);
    }
}

static void see(struct blocks *b, struct block *k, const struct batch_job *job)
{
    if (k->phase == BLOCK_COMING) {
        k->job = *job;
        see_coming(b, k);
    } else if (k->phase == BLOCK_LEAVING && job->state == BATCH_GONE) {
        forget(b, k);
    } else if (k->phase == BLOCK_LINKED && k->depot->broken_at != NEVER &&
               job->state != BATCH_RUNNING) {
        tell_loss(b, k, "has ended", job->words);
        if (job->state == BATCH_GONE)
            forget(b, k);
        else
            enter(b, k, BLOCK_DELETING);
    }
}

static void take_look(struct blocks *b, const struct errand *e)
{
    if (e->failed && !b->blind)
        ledger_note(b->yard->ledger, "the scheduler does not answer, so blocks are kept: %s",
                    e->err.text);
    b->blind = e->failed;
    b->blindness = e->err;
    b->inquiring &= !b->inquiry_sent;
    b->looked_at = now_of(b);
    for (size_t i = 0; !e->failed && i < e->count; i++) {
        struct block *k = find(b, e->blocks[i]);

        if (k)
            see(b, k, &e->jobs[i]);
    }
}

static void take_removal(struct blocks *b, const struct errand *e)
{
    for (size_t i = 0; i < e->count; i++) {
        struct block *k = find(b, e->blocks[i]);

        k->since = now_of(b) + BACK_OFF_FIRST_MS;
        if (e->failed && ++k->deletions < DELETIONS_MAX)
            continue;
        if (e->failed)
            ledger_note(b->yard->ledger, "block %s is left to end by itself: %s", k->job.id,
                        e->err.text);
        forget(b, k);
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
    timer_soon(b->yard->tick);
}

static void submit(struct blocks *b)
{
    struct errand *e = errand_new(ERRAND_SUBMIT, b->order->system, 1);
    struct block *k = xcalloc(1, sizeof *k);
    struct strv avoid = {0};

    *k = (struct block){.number = ++b->last_number, .since = NEVER, .needed_at = now_of(b)};
    TAILQ_INSERT_TAIL(&b->all, k, entry);
    b->count++;
    conduct_list_aside(b->yard->conduct, &avoid);
    order_arguments(b->order, &avoid, &e->args);
    strv_free(&avoid);
    e->blocks[0] = k->number;
    e->script = reception_script(b->reception, k->number);
    b->errand = errand_start(e, b->yard->loop, on_errand_done, b);
}

static bool concerns(const struct block *k, enum errand_kind kind, uint64_t now)
{
    if (kind == ERRAND_REMOVE)
        return k->phase == BLOCK_DELETING && now >= k->since;
    return k->phase != BLOCK_DELETING && (!k->depot || k->depot->broken_at != NEVER);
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

        char *log = reception_log(b->reception, k->number);
        bool coming = k->phase == BLOCK_COMING;
        e = e ? e : errand_new(kind, b->order->system, b->count);
        e->jobs[e->count] = k->job;
        e->jobs[e->count].wants_reason = coming && b->inquiring && !reason_asked;
        e->jobs[e->count].wants_tag = coming && b->wants_tags;
        e->jobs[e->count].wants_end = coming;
        reason_asked |= coming && k->job.state == BATCH_WAITING;
        e->blocks[e->count++] = k->number;
        strv_add(&e->logs, log);
        free(log);
    }
    if (e)
        b->errand = errand_start(e, b->yard->loop, on_errand_done, b);
    return e;
}

static void look(struct blocks *b, uint64_t now)
{
    b->inquiry_sent = b->inquiring;
    if (send_errand(b, ERRAND_LOOK, now))
        b->look_every = b->closing ? b->look_every : MIN(b->look_every * 3 / 2, LOOK_MOST_MS);
    else
        b->inquiring = false;
    b->wants_tags = false;
}

/* Only below the most blocks could another make up for its hosts. A host that is lost in one block
 * after another would otherwise have us replace them for ever. */
static void retire_if_maimed(struct blocks *b, struct block *k, const struct block_facts *f,
                             uint64_t waiting)
{
    size_t known = b->lost_hosts.count;

    if (k->retired || !f->lanes_down || f->lanes_down * DOWN_SHARE < f->lanes ||
        waiting < f->lanes || b->count < b->yard->options->max_blocks)
        return;
    for (const struct post *p = k->depot->posts; p < k->depot->posts + k->depot->count; p++)
        if (p->host.state == HOST_DOWN &&
            (p->host.seasoned || !strv_has(&b->lost_hosts, p->host.name)))
            strv_add(&b->lost_hosts, p->host.name);
    if (b->lost_hosts.count == known)
        return;
    k->retired = true;
    depot_close(k->depot);
    ledger_note(b->yard->ledger,
                "block %s has lost hosts, and is replaced when its tasks have ended", k->job.id);
}

static void notice_silence(struct blocks *b, struct block *k, uint64_t now)
{
    if (k->depot->broken_at == NEVER)
        return;
    if (k->silent_since != k->depot->broken_at)
        look_soon(b);
    k->silent_since = k->depot->broken_at;
    if (k->told_silent || now - k->silent_since < TELL_SILENCE_MS)
        return;
    ledger_note(b->yard->ledger, "block %s: link-lost: %s; it may call again", k->job.id,
                k->depot->why_broken);
    k->told_silent = true;
}

static void tend_linked(struct blocks *b, struct block *k, uint64_t waiting, struct capacity *c)
{
    uint64_t now = now_of(b);
    struct block_facts f = block_facts(k, now);

    if (f.tasks || waiting)
        k->needed_at = now;
    if (f.has_worked && !k->has_worked)
        b->failures = 0;
    k->has_worked |= f.has_worked;
    notice_silence(b, k, now);
    retire_if_maimed(b, k, &f, waiting);

    enum block_verdict verdict = block_judge(k, &f, now);
    if (verdict == BLOCK_KEEP) {
        c->free_lanes += !k->depot->introduced ? b->order->slots / b->yard->options->slots_each
                         : k->told_silent      ? 0
                                               : f.lanes_free;
        return;
    }
    if (verdict == BLOCK_LOST)
        tell_loss(b, k, "is given up", k->depot->failed ? "" : k->depot->why_broken);
    else if (verdict == BLOCK_USELESS && waiting)
        count_failure(b, "block %s ran no task: %s", k->job.id,
                      f.lanes && !f.has_time ? "it had too little time left for one"
                                             : "none of its hosts can take one");
    enter(b, k,
          verdict == BLOCK_LOST || k->depot->broken_at != NEVER ? BLOCK_DELETING : BLOCK_LEAVING);
}

static void tend_coming(struct blocks *b, struct block *k, uint64_t waiting, struct capacity *c)
{
    uint64_t now = now_of(b);

    /* The start hook and the foreman each have this long, and then give their own reports. */
    uint64_t patience = 3 * b->yard->settings.launch_timeout;

    if (waiting)
        k->needed_at = now;
    if (now - k->needed_at >= b->yard->options->idle_timeout) {
        enter(b, k, BLOCK_DELETING);
    } else if (k->since != NEVER && now - k->since > patience) {
        count_failure(b, "block %s has run for %s and has not called", k->job.id,
                      amount_of_us((now - k->since) * 1000).s);
        enter(b, k, BLOCK_DELETING);
    } else {
        c->coming++;
        c->free_lanes += b->order->slots / b->yard->options->slots_each;
    }
}

static void run_next_errand(struct blocks *b, uint64_t waiting, const struct capacity *c)
{
    uint64_t now = now_of(b);
    bool hopeless = b->failures >= FAILURES_MAX && !c->hopes;

    if (hopeless && !c->coming && waiting && !b->failed) {
        b->failed = true;
        error_prefix(&b->last_failure, "%u blocks in a row have failed; the last", b->failures);
    }
    if (send_errand(b, ERRAND_REMOVE, now))
        return;
    if (waiting > c->free_lanes && b->count < b->yard->options->max_blocks && !hopeless &&
        now >= b->submit_at)
        submit(b);
    else if (b->inquiring || now >= b->looked_at + b->look_every)
        look(b, now);
}

void blocks_tend(struct blocks *b, bool wanted)
{
    uint64_t waiting = wanted && !b->closing ? dispatch_load(b->yard->dispatch).waiting : 0;
    struct capacity capacity = {0};
    struct block *k;

    TAILQ_FOREACH (k, &b->all, entry) {
        if (k->phase == BLOCK_COMING)
            tend_coming(b, k, waiting, &capacity);
        else if (k->phase == BLOCK_LINKED)
            tend_linked(b, k, waiting, &capacity);
        else if (k->phase == BLOCK_LEAVING && now_of(b) - k->since > LEAVE_MS)
            enter(b, k, BLOCK_DELETING);
        capacity.hopes += k->phase == BLOCK_LINKED || k->has_worked;
    }
    if (!b->errand)
        run_next_errand(b, waiting, &capacity);
}

const struct error *blocks_failure(const struct blocks *b)
{
    return b->failed ? &b->last_failure : NULL;
}

void blocks_close(struct blocks *b)
{
    struct block *k;

    b->closing = true;
    TAILQ_FOREACH (k, &b->all, entry)
        if (k->phase <= BLOCK_LINKED)
            enter(b, k, k->depot && k->depot->broken_at == NEVER ? BLOCK_LEAVING : BLOCK_DELETING);
}

bool blocks_closed(const struct blocks *b)
{
    return !b->count;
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
        else if (k->phase == BLOCK_LINKED && k->depot->broken_at != NEVER)
            error_set(&line, "block %s is silent: %s", k->job.id, k->depot->why_broken);
        else
            continue;
        tell(arg, line.text);
    }
    if (b->blind) {
        error_set(&line, "the scheduler does not answer: %s", b->blindness.text);
        tell(arg, line.text);
    }
    if (b->failures)
        tell(arg, b->last_failure.text);
}

struct blocks *blocks_new(struct yard *yard, const struct order *order, struct error *err)
{
    static const struct reception_ops ops = {on_called, on_stranger};
    struct blocks *b = xcalloc(1, sizeof *b);

    *b = (struct blocks){.yard = yard, .order = order};
    TAILQ_INIT(&b->all);
    b->reception = reception_open(yard->loop, &yard->settings, &ops, b, err);
    if (b->reception)
        return b;
    free(b);
    return NULL;
}

void blocks_free(struct blocks *b)
{
    if (!b)
        return;
    work_abandon(b->errand);
    for (struct block *k = TAILQ_FIRST(&b->all), *next; k; k = next) {
        next = TAILQ_NEXT(k, entry);
        if (*k->job.id)
            ledger_note(b->yard->ledger, "block %s is left to end by itself", k->job.id);
        forget(b, k);
    }
    reception_close(b->reception);
    strv_free(&b->lost_hosts);
    free(b);
}
