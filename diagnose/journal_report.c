#include "diagnose/journal_report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "diagnose/job_verdict.h"
#include "farm/controller/journal.h"
#include "lib/util/text.h"

/* The last attempt decides, except that no later one undoes a success. */
struct task_verdict {
    uint64_t id;
    uint64_t rank; /* times OUTCOMES, plus the outcome */
};

enum {
    FAILURES_KEPT = 10000,
    TASKS_SHOWN = 20
};

struct journal_summary {
    json_t *farm, *runs, *hosts, *run;
    json_t *failed, *running; /* records, by their task's number */
    uint64_t began_ms, order;
    struct buf verdicts;
};

bool journal_report_is_journal(const char *path)
{
    struct stat st;
    FILE *file = stat(path, &st) == 0 && S_ISREG(st.st_mode) ? fopen(path, "re") : NULL;
    bool is = file && journal_is_one(file);

    if (file)
        fclose(file);
    return is;
}

static void count_up(json_t *object, const char *key)
{
    json_put_count(object, key, json_get_count(object, key) + 1);
}

static json_t *counts_new(void)
{
    json_t *counts = xcheck(json_object());

    for (enum task_outcome o = 0; o < OUTCOMES; o++)
        json_put_count(counts, outcome_name(o), 0);
    return counts;
}

static void start_run(struct journal_summary *r, const json_t *record)
{
    r->began_ms = json_get_count(record, "time_ms");
    r->run =
        xcheck(json_pack("{s:I, s:s, s:i, s:[], s:[]}", "time_ms", (json_int_t)r->began_ms, "host",
                         json_get_text(record, "host"), "length_ms", 0, "slots", "notes"));
    json_array_append_new(r->runs, r->run);
    json_object_clear(r->running);
    json_put_text(r->farm, "file", json_get_text(record, "file"));
}

/* Puts RECORD in TASKS, or with IS_IN false takes its task out. */
static void file_under(json_t *tasks, const json_t *record, bool is_in)
{
    char id[24];

    if (!is_in && !json_object_size(tasks))
        return;
    snprintf(id, sizeof id, "%" PRIu64, json_get_count(record, "id"));
    json_object_del(tasks, id);
    if (is_in)
        json_object_set_new(tasks, id, json_deep_copy(record));
}

/* A journal of an earlier release has no words for it. */
static void explain_briefly(json_t *record)
{
    char *text = xasprintf("task %" PRIu64 " %s with status %" PRIu64 " on %s",
                           json_get_count(record, "id"), json_get_text(record, "outcome"),
                           json_get_count(record, "status"), json_get_text(record, "host"));

    if (!json_object_get(record, "failure"))
        json_put_text(record, "failure", text);
    free(text);
}

/* Takes TASKS. */
static json_t *list_of(json_t *tasks, bool have_failed)
{
    json_t *list = xcheck(json_array());

    for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at)) {
        json_t *record = json_object_iter_value(at);

        json_object_del(record, "event");
        json_object_del(record, "hash");
        if (have_failed)
            explain_briefly(record);
        json_array_append(list, record);
    }
    json_decref(tasks);
    return list;
}

static void take_task(struct journal_summary *r, const json_t *record)
{
    enum task_outcome outcome = journal_get_outcome(record);
    const char *host = json_get_text(record, "host");
    uint64_t rank = outcome == OUTCOME_SUCCEEDED ? UINT64_MAX / OUTCOMES - 1 : ++r->order;

    if (outcome == OUTCOMES)
        return;
    file_under(r->running, record, false);
    file_under(r->failed, record,
               outcome != OUTCOME_SUCCEEDED && outcome != OUTCOME_STOPPED &&
                   !json_is_true(json_object_get(record, "again")) &&
                   json_object_size(r->failed) < FAILURES_KEPT);
    if (!json_object_get(r->hosts, host))
        json_object_set_new(r->hosts, host, counts_new());
    count_up(json_object_get(r->hosts, host), outcome_name(outcome));
    if (!json_is_true(json_object_get(record, "again")))
        buf_add(&r->verdicts,
                &(struct task_verdict){json_get_count(record, "id"), rank * OUTCOMES + outcome},
                sizeof(struct task_verdict));
}

static json_int_t count_of(const json_t *record, const char *key)
{
    return (json_int_t)json_get_count(record, key);
}

static void visit(void *arg, const char *event, const json_t *record)
{
    struct journal_summary *r = arg;

    if (!r->run || !strcmp(event, "start"))
        start_run(r, record);

    /* The calendar may have been set back. */
    uint64_t time_ms = MAX(json_get_count(record, "time_ms"), r->began_ms);
    json_int_t at = MAX((json_int_t)(time_ms - r->began_ms), count_of(r->run, "length_ms"));
    json_integer_set(json_object_get(r->run, "length_ms"), at);
    if (!strcmp(event, "task"))
        take_task(r, record);
    else if (!strcmp(event, "running"))
        file_under(r->running, record, true);
    else if (!strcmp(event, "input"))
        json_put_count(r->farm, "tasks", json_get_count(record, "tasks"));
    else if (!strcmp(event, "end"))
        json_put_count(r->run, "status", json_get_count(record, "status"));
    else if (!strcmp(event, "note"))
        json_array_append_new(
            json_object_get(r->run, "notes"),
            json_pack("{s:I, s:s}", "ms", at, "text", json_get_text(record, "text")));
    else if (!strcmp(event, "slots"))
        json_array_append_new(json_object_get(r->run, "slots"),
                              json_pack("{s:I, s:I, s:I, s:I}", "ms", at, "busy",
                                        count_of(record, "busy"), "available",
                                        count_of(record, "available"), "waiting",
                                        count_of(record, "waiting")));
}

static int by_id_and_rank(const void *a, const void *b)
{
    const struct task_verdict *x = a;
    const struct task_verdict *y = b;

    if (x->id != y->id)
        return x->id < y->id ? -1 : 1;
    return x->rank < y->rank ? -1 : x->rank > y->rank;
}

static json_t *count_outcomes(struct buf *verdicts)
{
    struct task_verdict *all = (struct task_verdict *)verdicts->data;
    size_t count = verdicts->len / sizeof *all;
    json_t *counts = counts_new();

    if (count)
        qsort(all, count, sizeof *all, by_id_and_rank);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || all[i + 1].id != all[i].id)
            count_up(counts, outcome_name(all[i].rank % OUTCOMES));
    return counts;
}

int journal_report_read(const char *path, json_t *farms, struct error *err)
{
    FILE *file = fopen(path, "re");
    struct journal_damage damage;

    if (!file)
        return error_sys(err, errno, "read %s", path);

    struct journal_summary r = {.farm = xcheck(json_object()),
                                .runs = json_array(),
                                .hosts = json_object(),
                                .failed = json_object(),
                                .running = json_object()};
    json_put_text(r.farm, "journal", path);

    int result = journal_read(file, visit, &r, &damage, err);
    json_object_set_new(r.farm, "outcomes", count_outcomes(&r.verdicts));
    json_object_set_new(r.farm, "failed", list_of(r.failed, true));
    json_object_set_new(r.farm, "running", list_of(r.running, false));
    json_object_set_new(r.farm, "hosts", r.hosts);
    json_object_set_new(r.farm, "runs", r.runs);
    if (result == 0) {
        journal_tell_damage(path, &damage);
        json_array_append(farms, r.farm);
    }
    json_decref(r.farm);
    buf_free(&r.verdicts);
    fclose(file);
    return result < 0 ? error_prefix(err, "%s", path) : 0;
}

void journal_report_summary(const json_t *farm, struct buf *out)
{
    const json_t *outcomes = json_object_get(farm, "outcomes");
    size_t running = json_array_size(json_object_get(farm, "running"));
    uint64_t left = json_get_count(farm, "tasks");

    buf_printf(out, "The farm of %s:", json_get_text(farm, "file"));
    for (enum task_outcome o = 0; o < OUTCOMES; o++) {
        uint64_t count = json_get_count(outcomes, outcome_name(o));

        left -= MIN(left, count);
        if (count || o == OUTCOME_SUCCEEDED)
            buf_printf(out, "%s %" PRIu64 " %s", o ? "," : "", count, outcome_name(o));
    }
    left -= MIN(left, running);
    if (running)
        buf_printf(out, ", %zu running when the journal ends", running);
    if (left)
        buf_printf(out, ", %" PRIu64 " not run", left);
}

static void add_running(const json_t *task, struct buf *out)
{
    buf_printf(out, "task %" PRIu64 " (line %" PRIu64 ") has run on %s since %.19sZ\n",
               json_get_count(task, "id"), json_get_count(task, "line"),
               json_get_text(task, "host"), stamp_of((int64_t)json_get_count(task, "time_ms")).s);
}

static void add_some(const json_t *tasks, void (*add)(const json_t *task, struct buf *out),
                     struct buf *out)
{
    for (size_t i = 0; i < MIN(json_array_size(tasks), TASKS_SHOWN); i++)
        add(json_array_get(tasks, i), out);
    if (json_array_size(tasks) > TASKS_SHOWN)
        buf_printf(out, "... and more, which --json gives\n");
}

void journal_report_tasks(const json_t *farm, struct buf *out)
{
    add_some(json_object_get(farm, "failed"), job_verdict_add_failure, out);
    add_some(json_object_get(farm, "running"), add_running, out);
}

void journal_report_run_summary(const json_t *run, struct buf *out)
{
    const json_t *slots = json_object_get(run, "slots");
    time_t began = (time_t)(json_get_count(run, "time_ms") / 1000);
    double busy = 0;
    double available = 0;
    char date[40] = "";
    struct tm local;

    for (size_t i = 0; i + 1 < json_array_size(slots); i++) {
        const json_t *s = json_array_get(slots, i);
        double ms =
            (double)(json_get_count(json_array_get(slots, i + 1), "ms") - json_get_count(s, "ms"));

        busy += ms * (double)json_get_count(s, "busy");
        available += ms * (double)json_get_count(s, "available");
    }
    if (localtime_r(&began, &local))
        strftime(date, sizeof date, "%F %T", &local);
    buf_printf(out, "Run from %s on %s: ", date, json_get_text(run, "host"));
    if (json_object_get(run, "status"))
        buf_printf(out, "ended with status %" PRIu64, json_get_count(run, "status"));
    else
        buf_printf(out, "still running, or killed,");
    buf_printf(out, " after %s", amount_of_us(json_get_count(run, "length_ms") * 1000).s);
    if (available > 0)
        buf_printf(out, "; %.0f%% of the available slot time was used", 100 * busy / available);
}

void journal_report_notes(const json_t *run, struct buf *out)
{
    const json_t *notes = json_object_get(run, "notes");

    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        const char *text = json_get_text(note, "text");

        buf_printf(out, "+%-8s %s\n", amount_of_us(json_get_count(note, "ms") * 1000).s,
                   text + (text_starts_with(text, "qtether: ") ? strlen("qtether: ") : 0));
    }
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

void journal_report_hosts(const json_t *farm, struct table *t)
{
    json_t *hosts = json_object_get(farm, "hosts");
    struct strv names = {0};

    for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
        strv_add(&names, json_object_iter_key(at));
    if (names.count)
        qsort(names.v, names.count, sizeof *names.v, by_name);
    table_init(t, "HOST|SUCCEEDED|FAILED|TIMED OUT|LOST|STOPPED");
    for (size_t i = 0; i < names.count; i++) {
        table_text(t, names.v[i]);
        for (enum task_outcome o = 0; o < OUTCOMES; o++)
            table_count(t, json_get_count(json_object_get(hosts, names.v[i]), outcome_name(o)));
    }
    strv_free(&names);
}

void journal_report_print(const json_t *farm)
{
    const json_t *runs = json_object_get(farm, "runs");
    struct buf text = {0};
    struct table hosts;

    journal_report_summary(farm, &text);
    buf_printf(&text, "\n");
    journal_report_tasks(farm, &text);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        buf_printf(&text, "\n");
        journal_report_run_summary(json_array_get(runs, i), &text);
        buf_printf(&text, "\n");
        journal_report_notes(json_array_get(runs, i), &text);
    }
    buf_printf(&text, "\n");
    for (const char *line = text_take_line(&text); line; line = text_take_line(&text))
        print_line("%s", line);
    journal_report_hosts(farm, &hosts);
    table_print(&hosts);
    buf_free(&text);
}
