#include "farm/controller/recorder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "farm/controller/console.h"
#include "farm/controller/stated_task.h"
#include "lib/job/reportset.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

enum {
    GATHER_MS = 200,
    COMMAND_SHOWN = 100,
    FAILURES_LOGGED = 100,
    LISTING_BACKLOG_MAX = 1 << 20
};

struct recorder {
    const struct farm_options *options;
    const struct recorder_ops *ops;
    void *arg;
    struct record_writer *record_writer;
    struct record_writer_entry entry;
    bool has_journal, has_joblog;
    unsigned failures_logged;
    uint64_t voiding; /* a ticket, until it is through */
    struct reportset *reports;
    struct timer *gatherer;
};

/* For what concerns no task. */
static void add_entry(struct recorder *r)
{
    if (!r->has_journal)
        buf_drop(&r->entry.journal, r->entry.journal.len);
    r->entry.task = 0;
    record_writer_add(r->record_writer, &r->entry);
}

void recorder_lines(struct recorder *r, const char *text)
{
    char *note = xstrndup(text, strlen(text) - 1);

    console_say(text);
    journal_put_note(&r->entry.journal, note);
    add_entry(r);
    free(note);
}

void recorder_note(struct recorder *r, const char *fmt, ...)
{
    char text[4096];
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(text, sizeof text, fmt, ap);
    va_end(ap);
    text_make_printable(text, strlen(text));

    char *line = xasprintf("qtether: %s\n", text);
    recorder_flush_reports(r);
    recorder_lines(r, line);
    free(line);
}

void recorder_flush_reports(struct recorder *r)
{
    struct buf text = {0};

    if (!r->reports)
        return;
    reportset_reached(r->reports, NULL);
    reportset_format(r->reports, &text);
    reportset_destroy(r->reports);
    r->reports = NULL;
    recorder_lines(r, buf_str(&text));
    buf_free(&text);
}

static void on_gathered(void *arg)
{
    recorder_flush_reports(arg);
}

void recorder_report(struct recorder *r, const struct report *report)
{
    if (!r->reports) {
        r->reports = reportset_create();
        timer_in(r->gatherer, GATHER_MS);
    }
    reportset_add(r->reports, report);
}

static void describe_failure(const struct recorder *r, const struct farm_task *t,
                             const struct attempt_end *e, struct buf *out)
{
    buf_printf(out, "%s ", farm_task_title(t).s);
    if (e->refusal)
        buf_printf(out, "cannot run (%s)", e->refusal);
    else if (e->limit)
        buf_printf(out, "was ended on %s after %s by %s", e->host, amount_of_us(e->run_us).s,
                   e->limit->text);
    else if (e->outcome == OUTCOME_LOST)
        buf_printf(out, "was lost with its host %u times, last", t->losses);
    else if (e->outcome == OUTCOME_TIMED_OUT)
        buf_printf(out, "timed out after %s",
                   amount_of_us((t->shape.time_ms ?: r->options->timeout) * 1000).s);
    else if (e->signal)
        buf_printf(out, "was killed by signal %u (%s)", e->signal, strsignal((int)e->signal));
    else
        buf_printf(out, "exited with status %u", e->status);
    if (!e->limit && e->host)
        buf_printf(out, " on %s", e->host);
    buf_printf(out, "%s: %.*s%s", e->again ? ", and is tried again" : "", COMMAND_SHOWN, t->command,
               strlen(t->command) > COMMAND_SHOWN ? "..." : "");
    text_make_printable(out->data, out->len);
}

/* Adds the remark for the user. Returns the keys that say the same, and more. */
static json_t *take_failure(struct recorder *r, const struct farm_task *t,
                            const struct attempt_end *e)
{
    json_t *keys = xcheck(json_object());
    struct buf text = {0};

    describe_failure(r, t, e, &text);
    buf_printf(&r->entry.remark, "qtether: %s\n", buf_str(&text));
    json_put_count(keys, "line", t->line);
    json_put_text(keys, "failure", buf_str(&text));
    json_put_text(keys, "stderr", e->last_words);
    if (e->cause) {
        text.len = 0;
        buf_printf(&text, "%s: %s", cause_name(e->cause->cause), e->cause->observed);
        json_put_text(keys, "cause", buf_str(&text));
        json_put_text(keys, "cause_code", cause_name(e->cause->cause));
    }
    buf_free(&text);
    return keys;
}

static void log_failure(struct recorder *r, const struct farm_task *t, const struct attempt_end *e,
                        json_t *keys)
{
    json_t *event = json_event("farm-task-failed");

    json_put_count(event, "id", t->id);
    json_put_text(event, "host", e->host);
    json_put_count(event, "status", e->status);
    json_object_update(event, keys);
    r->ops->for_log(r->arg, event);
}

/* As GNU parallel has it, a signal leaves Exitval 0, and a time limit makes it -1. */
static void add_row(const struct farm_task *t, const struct attempt_end *e, struct buf *out)
{
    uint64_t began = e->began_ms ? e->began_ms : clock_calendar_ms();
    int exitval = e->signal ? 0 : (int)e->status;

    if (e->outcome != OUTCOME_SUCCEEDED && e->outcome != OUTCOME_FAILED)
        exitval = -1;
    buf_printf(out, "%" PRIu64 "\t%s\t%" PRIu64 ".%03u\t%10.3f\t0\t%" PRIu64 "\t%d\t%u\t", t->id,
               e->host, began / 1000, (unsigned)(began % 1000), (double)e->run_us / 1e6, t->printed,
               exitval, e->signal);
    for (const char *at = t->command; *at; at += *at == '\n') {
        buf_add(out, at, strcspn(at, "\n"));
        at += strcspn(at, "\n");
        buf_printf(out, "%s", *at ? "\\n" : "");
    }
    buf_add(out, "\n", 1);
}

static void record(struct recorder *r, const struct farm_task *t, const struct attempt_end *e,
                   json_t *failure)
{
    r->entry.task = t->id;
    if (r->has_journal)
        journal_put_task(&r->entry.journal, t, e, failure);
    if (r->has_joblog && !e->again && e->host)
        add_row(t, e, &r->entry.joblog);
    record_writer_add(r->record_writer, &r->entry);
}

static void on_ended(void *arg, const struct farm_task *t, const struct attempt_end *e)
{
    struct recorder *r = arg;
    bool is_lost = e->outcome == OUTCOME_LOST;
    json_t *failure = NULL;

    r->entry.print = !e->again && !is_lost;
    r->entry.turn = r->options->keep_order && !e->again ? t->turn : 0;
    if (r->options->tag && t->printed && t->spec && *t->spec->name)
        buf_printf(&r->entry.tag, "%s\t", t->spec->name);
    else if (r->options->tag && t->printed)
        buf_printf(&r->entry.tag, "%" PRIu64 "\t", t->id);
    if (e->outcome == OUTCOME_FAILED || e->outcome == OUTCOME_TIMED_OUT || (is_lost && !e->again))
        failure = take_failure(r, t, e);
    if (failure && !e->again && r->failures_logged++ < FAILURES_LOGGED)
        log_failure(r, t, e, failure);
    if (e->outcome == OUTCOME_SUCCEEDED && t->printed) {
        buf_add(&r->entry.receipt, e, sizeof *e);
        buf_add(&r->entry.receipt, t, sizeof *t);
        buf_add_word(&r->entry.receipt, t->command);
    }
    record(r, t, e, failure);
    json_decref(failure);
    if (!e->again && r->ops->concluded)
        r->ops->concluded(r->arg, t->id, e->outcome);
}

static void on_unwritten(void *arg, const char *receipt)
{
    struct recorder *r = arg;
    const char *command = receipt + sizeof(struct attempt_end) + sizeof(struct farm_task);
    struct farm_task *t = farm_task_new(command);
    struct attempt_end e;

    memcpy(&e, receipt, sizeof e);
    memcpy(t, receipt + sizeof e, sizeof *t);
    t->placement = NULL;
    e.outcome = OUTCOME_FAILED;
    e.status = EXIT_QTETHER;
    r->entry.print = false;
    record(r, t, &e, NULL);
    r->ops->revoked(r->arg, t->id);
    free(t);
}

static void on_wrote(void *arg)
{
    const struct recorder *r = arg;

    r->ops->wrote(r->arg);
}

static void on_set_aside(void *arg, const char *host, unsigned failures, const struct report *fault)
{
    struct report own;

    if (!fault) {
        recorder_note(arg,
                      "%s is set aside: it failed %u tasks in a row at once, while those between "
                      "them succeeded on other hosts",
                      host, failures);
        return;
    }
    own = *fault;
    REPORT_SET(own.step, "starting a task; the host is set aside");
    recorder_report(arg, &own);
}

static void on_taken_back(void *arg, const char *host)
{
    recorder_note(arg, "%s works again, and is taken back", host);
}

const struct retry_policy_ops recorder_retry_policy_ops = {on_ended, {on_set_aside, on_taken_back}};

void recorder_input(struct recorder *r, const struct task_register *reg, uint64_t digest)
{
    journal_put_input(&r->entry.journal, reg->count, digest, reg->ids);
    add_entry(r);
}

void recorder_list(struct recorder *r, struct task_register *reg)
{
    while (record_writer_backlog(r->record_writer) < LISTING_BACKLOG_MAX &&
           task_register_list(reg, &r->entry.journal))
        add_entry(r);
}

bool recorder_has_voided(struct recorder *r, struct task_register *reg)
{
    while (task_register_list_due(reg, &r->entry.journal)) {
        add_entry(r);
        r->voiding = record_writer_sync(r->record_writer);
    }
    if (r->voiding && record_writer_is_synced(r->record_writer, r->voiding))
        r->voiding = 0;
    return !r->voiding;
}

void recorder_cancel(struct recorder *r, const uint64_t *ids, size_t count)
{
    journal_put_ids(&r->entry.journal, "cancel", ids, count);
    add_entry(r);
}

void recorder_added(struct recorder *r, uint64_t id, const json_t *task)
{
    journal_put_added(&r->entry.journal, id, task);
    add_entry(r);
}

void recorder_running(void *recorder, const struct farm_task *t, const char *host)
{
    journal_put_running(&((struct recorder *)recorder)->entry.journal, t, host);
    add_entry(recorder);
}

void recorder_slots(struct recorder *r, unsigned busy, unsigned available, uint64_t waiting)
{
    journal_put_slots(&r->entry.journal, busy, available, waiting);
    add_entry(r);
}

void recorder_end(struct recorder *r, int status)
{
    journal_put_end(&r->entry.journal, status);
    add_entry(r);
    record_writer_sync(r->record_writer);
}

struct record_writer *recorder_record_writer(const struct recorder *r)
{
    return r->record_writer;
}

struct recorder *recorder_new(struct loop *loop, const struct farm_options *o,
                              const struct resume *resume, int joblog,
                              const struct recorder_ops *ops, void *arg)
{
    static const struct record_writer_ops record_writer_ops = {on_unwritten, on_wrote};
    struct record_writer_file journal = {resume->file ? fileno(resume->file) : -1,
                                         o->journal ? o->journal : ""};
    struct recorder *r = xcalloc(1, sizeof *r);
    struct stat st;

    *r = (struct recorder){.options = o,
                           .ops = ops,
                           .arg = arg,
                           .has_journal = resume->file,
                           .has_joblog = joblog >= 0};
    r->record_writer = record_writer_new(
        loop, journal, (struct record_writer_file){joblog, o->joblog ? o->joblog : ""},
        &record_writer_ops, r);
    r->gatherer = timer_new(loop, on_gathered, r);
    if (resume->damage.unfinished)
        buf_add(&r->entry.journal, "\n", 1);
    journal_put_start(&r->entry.journal, o->taskfile, &resume->place);
    if (r->has_joblog && (fstat(joblog, &st) < 0 || !st.st_size))
        buf_printf(&r->entry.joblog, "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\t"
                                     "Signal\tCommand\n");
    add_entry(r);
    return r;
}

void recorder_free(struct recorder *r)
{
    record_writer_free(r->record_writer);
    reportset_destroy(r->reports);
    timer_free(r->gatherer);
    record_writer_entry_free(&r->entry);
    free(r);
}
