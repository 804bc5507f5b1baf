#include "lib/job/verdict.h"

#include <inttypes.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/error.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    /* A scheduler that ends a job reaches all its hosts within this time. One that was lost
     * earlier is the cause, and no consequence. */
    TOGETHER_MS = 300,
    OUTLIVED_MS = 5 * 60 * 1000, /* a job that lasts so long after a loss ends for another reason */
    NEAR_PERCENT = 80            /* of a limit on memory */
};

static const char *const names[VERDICTS] = {
    "unknown", "waiting", "running",       "succeeded",  "ended",     "deleted",    "partly-failed",
    "failed",  "killed",  "out-of-memory", "time-limit", "cpu-limit", "other-limit"};

const char *verdict_name(enum verdict v)
{
    return names[v];
}

enum verdict verdict_from_name(const char *name)
{
    enum verdict v = VERDICTS;

    while (--v && strcmp(name, names[v]) != 0)
        continue;
    return v;
}

static bool followed_a_loss(const struct job_digest *d)
{
    return *d->lost_host && !*d->end.by && d->ended && d->last_ms - d->lost_ms >= TOGETHER_MS &&
           d->last_ms - d->lost_ms < OUTLIVED_MS;
}

static enum verdict verdict_of_own_end(const struct job_digest *d)
{
    const struct job_end *e = &d->end;

    if (d->failure && e->has_status && !e->status)
        return VERDICT_PARTLY_FAILED;
    if (d->failure)
        return d->failure_is_memory ? VERDICT_OUT_OF_MEMORY : VERDICT_FAILED;
    if (e->has_status)
        return e->status ? VERDICT_FAILED : VERDICT_SUCCEEDED;
    if (!d->ended && !e->kind)
        return VERDICT_UNKNOWN;
    return strcmp(d->scheduler, "local") ? VERDICT_ENDED : VERDICT_SUCCEEDED;
}

enum verdict verdict_of(const struct job_digest *d)
{
    static const enum verdict at_limit[LIMITED_KINDS] = {VERDICT_OTHER_LIMIT, VERDICT_TIME_LIMIT,
                                                         VERDICT_CPU_LIMIT, VERDICT_OUT_OF_MEMORY};

    switch (d->end.kind) {
    case END_WAITING:
        return VERDICT_WAITING;
    case END_RUNNING:
        return VERDICT_RUNNING;
    case END_AT_LIMIT:
        return at_limit[d->end.limited];
    case END_FAILED:
        return VERDICT_FAILED;
    case END_DELETED:
        return followed_a_loss(d) ? VERDICT_KILLED : VERDICT_DELETED;
    case END_KILLED:
        return VERDICT_KILLED;
    default:
        return verdict_of_own_end(d);
    }
}

/* Only a record that has its end knows that. */
static void add_time(const struct job_digest *d, struct buf *out)
{
    if (d->ended && d->began_ms)
        buf_printf(out, " after %s", amount_of_us((uint64_t)(d->last_ms - d->began_ms) * 1000).s);
}

static void add_running_steps(const struct job_digest *d, struct buf *out)
{
    void *first = json_object_iter(d->running);
    const char *command = json_string_value(json_object_iter_value(first));

    if (!command)
        return;
    buf_printf(out, ", while step %s (%s)", json_object_iter_key(first), command);
    if (json_object_size(d->running) > 1)
        buf_printf(out, " and %zu more", json_object_size(d->running) - 1);
    buf_printf(out, " ran");
}

static uint64_t percent_of_limit(const json_t *sample)
{
    return json_get_count(sample, "total_bytes") /
           MAX(json_get_count(sample, "allowed_bytes") / 100, 1);
}

/* Of HOST, or if that is empty, of the one that was nearest to its limit. May be NULL. */
static const json_t *memory_of(const struct job_digest *d, const char *host)
{
    const json_t *best = NULL;

    for (void *at = json_object_iter(d->memory); at; at = json_object_iter_next(d->memory, at))
        if (*host ? hostname_same_short(host, json_object_iter_key(at))
                  : !best || percent_of_limit(json_object_iter_value(at)) > percent_of_limit(best))
            best = json_object_iter_value(at);
    return best;
}

static void add_memory(const json_t *sample, struct buf *out)
{
    buf_printf(out, "; %s had held %s of the job's %s on %s", json_get_text(sample, "holder"),
               amount_of_bytes(json_get_count(sample, "bytes")).s,
               amount_of_bytes(json_get_count(sample, "total_bytes")).s,
               json_get_text(sample, "host"));
}

static void add_memory_if_near(const struct job_digest *d, const char *host, struct buf *out)
{
    const json_t *sample = memory_of(d, host);

    if (!sample || percent_of_limit(sample) < NEAR_PERCENT)
        return;
    add_memory(sample, out);
    buf_printf(out, ", where the limit is %s",
               amount_of_bytes(json_get_count(sample, "allowed_bytes")).s);
}

static void describe_limit(const struct job_digest *d, struct buf *out)
{
    static const char *const words[LIMITED_KINDS] = {"a limit", "its time limit",
                                                     "its limit on CPU time", "its memory limit"};
    const struct job_end *e = &d->end;
    const json_t *sample = e->limited == LIMITED_MEMORY ? memory_of(d, e->host) : NULL;

    buf_printf(out, "was killed at %s", words[e->limited]);
    if (*e->limit || *e->words)
        buf_printf(out, " (%s%s%s)", *e->limit ? e->limit : e->words, *e->limit_value ? "=" : "",
                   e->limit_value);
    if (*e->host)
        buf_printf(out, " on %s", e->host);
    add_time(d, out);
    if (!sample)
        add_running_steps(d, out);
    if (e->peak_bytes)
        buf_printf(out, ": its peak was %s", amount_of_bytes(e->peak_bytes).s);
    if (e->peak_bytes && e->allowed_bytes)
        buf_printf(out, ", with %s allowed", amount_of_bytes(e->allowed_bytes).s);
    if (sample)
        add_memory(sample, out);
}

static void describe_kill(const struct job_digest *d, struct buf *out)
{
    const struct job_end *e = &d->end;
    int sig = e->has_status ? e->status - EXIT_SIGNAL_BASE : 0;

    buf_printf(out, "was killed");
    if (sig > 0 && !followed_a_loss(d))
        buf_printf(out, " by signal %d (%s)", sig, strsignal(sig));
    add_time(d, out);
    add_running_steps(d, out);
    if (followed_a_loss(d))
        buf_printf(out, ": it had lost its task on %s", d->lost_host);
    else if (*e->words)
        buf_printf(out, ": %s", e->words);
    add_memory_if_near(d, followed_a_loss(d) ? d->lost_host : "", out);
}

static void describe_failure(const struct job_digest *d, struct buf *out)
{
    const struct job_end *e = &d->end;

    if (e->kind == END_FAILED) {
        buf_printf(out, "failed in the scheduler: %s%s%s", e->words, d->failure ? "; " : "",
                   d->failure ? d->failure : "");
    } else if (d->failure) {
        buf_printf(out, "%s %s",
                   e->has_status && !e->status ? "exited with 0, but" : "failed:", d->failure);
        if (!d->failure_is_memory && *d->failure_host)
            add_memory_if_near(d, d->failure_host, out);
    } else {
        buf_printf(out, "failed: its script exited with status %d", e->status);
        add_time(d, out);
        add_memory_if_near(d, "", out);
    }
}

static void describe_success(const struct job_digest *d, struct buf *out)
{
    buf_printf(out, verdict_of(d) == VERDICT_SUCCEEDED ? "succeeded" : "ended");
    add_time(d, out);
    if (verdict_of(d) == VERDICT_ENDED)
        buf_printf(out, ", with no failure that qtether saw");
    if (d->linked)
        buf_printf(out, "; linking %" PRIu64 " host%s took %s", d->linked,
                   d->linked == 1 ? "" : "s", amount_of_us(d->link_ms * 1000).s);
}

void verdict_describe(const struct job_digest *d, struct buf *out)
{
    const struct job_end *e = &d->end;
    enum verdict v = verdict_of(d);
    size_t start = out->len;

    if (v == VERDICT_UNKNOWN) {
        buf_printf(out, "has no end on record: it still runs, or its leader was killed");
    } else if (v == VERDICT_WAITING || v == VERDICT_RUNNING) {
        buf_printf(out, "is %s%s%s", names[v], *e->words ? ": " : "", e->words);
    } else if (v == VERDICT_SUCCEEDED || v == VERDICT_ENDED) {
        describe_success(d, out);
    } else if (v == VERDICT_DELETED) {
        buf_printf(out, "was deleted%s%s", *e->by ? " by " : "", e->by);
        add_time(d, out);
        add_running_steps(d, out);
    } else if (v == VERDICT_KILLED) {
        describe_kill(d, out);
    } else if (e->kind == END_AT_LIMIT) {
        describe_limit(d, out);
    } else {
        describe_failure(d, out);
    }
    text_make_printable(out->data + start, out->len - start);
}
