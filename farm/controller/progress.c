#include "farm/controller/progress.h"

#include <inttypes.h>

#include "farm/controller/console.h"
#include "lib/job/hostrange.h"
#include "lib/util/table.h"

enum {
    FIRST_LINE_MS = 10000,
    LINE_EVERY_MAX_MS = 300000,
    RATE_WINDOW_MS = 10000,
    NOTED_AFTER_MS = 200, /* a shorter task has no record until its end */
    SAMPLES_A_RUN = 200,  /* the time between two samples is this share of the time so far */
};

static uint64_t failures_of(const struct task_counts *t)
{
    return t->ended[OUTCOME_FAILED] + t->ended[OUTCOME_TIMED_OUT] + t->ended[OUTCOME_LOST];
}

/* Also those that wait for others. */
static struct farm_load whole_load(const struct progress *p)
{
    struct farm_load load = dispatch_load(p->core->dispatch);
    struct task_table_counts c = task_table_counts(p->core->tasks);

    load.waiting += c.to_place + c.blocked;
    return load;
}

/* Tasks a second, over a time in which each slot has ended a few. */
static double update_rate(struct progress *p, const struct farm_load *load, uint64_t ended,
                          uint64_t now)
{
    struct progress_mark present = {now, ended};

    if (!ended && !load->running)
        p->marks[0] = p->marks[1] = present;
    if (now - p->marks[1].at >= RATE_WINDOW_MS &&
        ended > p->marks[1].ended + 2ULL * load->task_slots) {
        p->marks[0] = p->marks[1];
        p->marks[1] = present;
    }
    if (now == p->marks[0].at || ended < p->marks[0].ended)
        return 0;
    return (double)(ended - p->marks[0].ended) * 1000 / (double)(now - p->marks[0].at);
}

static void add_pace(struct buf *out, double rate, const struct farm_load *load, bool counted)
{
    double shown = rate >= 1 ? rate : rate >= 1.0 / 60 ? rate * 60 : rate * 3600;

    if (rate <= 0)
        return;
    buf_printf(out, ", %.*f/%s", shown < 10, shown,
               rate >= 1          ? "s"
               : rate >= 1.0 / 60 ? "min"
                                  : "h");
    if (counted) {
        double seconds = (double)(load->waiting + load->running) / rate;

        buf_printf(out, ", %s left", amount_of_us((uint64_t)MIN(MAX(seconds, 1), 1e9) * 1000000).s);
    }
}

static void show_line(struct progress *p, const struct farm_load *load, uint64_t now)
{
    const struct farm_options *o = p->core->options;
    const struct task_counts *counts = retry_policy_counts(p->core->retry_policy);
    uint64_t done = counts->ended[OUTCOME_SUCCEEDED];
    double rate = update_rate(p, load, done + failures_of(counts), now);
    bool redrawn = console_is_terminal();
    struct buf line = {0};

    if (o->quiet || (!redrawn && now < p->line_at))
        return;
    buf_printf(&line,
               "%s%" PRIu64 "%s waiting, %" PRIu64 " running, %" PRIu64 " done, %" PRIu64
               " failed, %u/%u slots",
               redrawn ? "" : "qtether: ", load->waiting, p->source->counted ? "" : "+",
               load->running, done + task_table_counts(p->core->tasks).done_before,
               failures_of(counts), load->busy_slots, load->slots);
    add_pace(&line, rate, load, p->source->counted);
    if (redrawn) {
        console_show(buf_str(&line));
    } else {
        buf_add(&line, "\n", 1);
        console_say(buf_str(&line));
        p->line_every = o->progress ? o->progress : MIN(p->line_every * 2, LINE_EVERY_MAX_MS);
        p->line_at = now + p->line_every;
    }
    buf_free(&line);
}

static void sample(struct progress *p, const struct farm_load *load, uint64_t now)
{
    recorder_slots(p->core->recorder, load->busy_slots, load->slots, load->waiting);
    p->sampled = *load;
    p->sampled_at = now;
}

void progress_start(struct progress *p)
{
    uint64_t every = p->core->options->progress;

    p->began_at = loop_now(p->core->loop);
    p->marks[0].at = p->marks[1].at = p->began_at;
    p->line_every = every ? every : FIRST_LINE_MS;
    p->line_at = p->began_at + p->line_every;
    sample(p, &(struct farm_load){.waiting = whole_load(p).waiting}, p->began_at);
}

void progress_tick(struct progress *p)
{
    struct farm_load load = whole_load(p);
    uint64_t now = loop_now(p->core->loop);
    bool due = now - p->sampled_at >= (now - p->began_at) / SAMPLES_A_RUN;

    show_line(p, &load, now);
    if (p->core->options->journal && now > NOTED_AFTER_MS)
        dispatch_note_running(p->core->dispatch, now - NOTED_AFTER_MS, recorder_running,
                              p->core->recorder);
    if (load.task_slots != p->sampled.task_slots || !load.running != !p->sampled.running ||
        (due && (load.busy_slots != p->sampled.busy_slots || load.waiting != p->sampled.waiting)))
        sample(p, &load, now);
}

static void add_count(struct buf *out, uint64_t count, const char *what)
{
    if (count)
        buf_printf(out, ", %" PRIu64 " %s", count, what);
}

static void name_hosts_set_aside(struct farm_core *core)
{
    struct strv names = {0};
    struct buf text = {0};

    health_table_list_aside(retry_policy_health(core->retry_policy), &names);
    if (names.count) {
        hostrange_compress((const char *const *)names.v, names.count, &text);
        recorder_note(core->recorder, "set aside: %s", buf_str(&text));
    }
    strv_free(&names);
    buf_free(&text);
}

void progress_summarize(const struct progress *p, uint64_t unwritten, struct buf *out)
{
    const struct task_counts *t = retry_policy_counts(p->core->retry_policy);

    buf_printf(out, "%" PRIu64 " succeeded", t->ended[OUTCOME_SUCCEEDED] - unwritten);
    add_count(out, unwritten, "ended with output that may not be written");
    add_count(out, t->ended[OUTCOME_FAILED], "failed");
    add_count(out, t->ended[OUTCOME_TIMED_OUT], "timed out");
    add_count(out, t->ended[OUTCOME_LOST], "given up after lost hosts");
    add_count(out, t->ended[OUTCOME_STOPPED], "interrupted");
    add_count(out, t->ended[OUTCOME_CANCELLED], "cancelled");
    add_count(out, t->ended[OUTCOME_SKIPPED], "skipped");
    add_count(out, whole_load(p).waiting, p->source->counted ? "not run" : "or more not run");
    add_count(out, task_table_counts(p->core->tasks).done_before, "done before");
}

void progress_finish(struct progress *p, int status)
{
    struct farm_core *core = p->core;
    const struct task_counts *t = retry_policy_counts(core->retry_policy);
    uint64_t left = whole_load(p).waiting;
    uint64_t now = loop_now(core->loop);
    struct buf text = {0};

    sample(p, &(struct farm_load){.waiting = left}, now);
    if (core->options->quiet && !status)
        return;
    progress_summarize(p, record_writer_receipts(recorder_record_writer(core->recorder)), &text);
    recorder_note(core->recorder, "farm ended after %s: %s",
                  amount_of_us((now - p->began_at) * 1000).s, buf_str(&text));
    if (t->lost_attempts)
        recorder_note(core->recorder,
                      "lost hosts cut short %" PRIu64 " attempt%s, not counted as failures",
                      t->lost_attempts, t->lost_attempts == 1 ? "" : "s");
    name_hosts_set_aside(core);
    if (status && core->options->journal && (left || failures_of(t) || t->ended[OUTCOME_STOPPED]))
        recorder_note(core->recorder, "--resume runs the tasks that have not succeeded");
    buf_free(&text);
}
