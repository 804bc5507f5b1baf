#include "diagnose/journal_report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "diagnose/critical_path.h"
#include "diagnose/journal_usage.h"
#include "farm/controller/journal.h"
#include "lib/util/table.h"

enum {
    TIMELINES_KEPT = 5,
    DELAY_MAX_MS = 2000 /* from an attempt's end to its record */
};

struct journal_summary {
    json_t *farm, *runs, *hosts, *run;
    json_t *failed, *running; /* records, by their task's number */
    struct journal_tasks tasks;
    struct journal_usage usage;

    /* Of the run in hand. */
    uint64_t began_ms, length_ms;
    uint64_t last_id, last_ms; /* the task that has ended last */
    bool has_dependencies;
    struct journal_timeline *timeline;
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

    for (enum task_outcome o = 0; o < OUTCOME_SKIPPED; o++)
        json_put_count(counts, outcome_name(o), 0);
    return counts;
}

static unsigned run_number(const struct journal_summary *r)
{
    return (unsigned)json_array_size(r->runs);
}

/* The calendar may have been set back. */
static uint64_t since_start(const struct journal_summary *r, const json_t *record, const char *key)
{
    return MAX(json_get_count(record, key), r->began_ms) - r->began_ms;
}

static struct journal_attempt attempt_of(const struct journal_summary *r, const json_t *record)
{
    return (struct journal_attempt){.record = record,
                                    .id = json_get_count(record, "id"),
                                    .name = json_get_text(record, "name"),
                                    .host = json_get_text(record, "host"),
                                    .outcome = OUTCOMES,
                                    .again = json_is_true(json_object_get(record, "again")),
                                    .run = run_number(r),
                                    .from_ms = since_start(r, record, "time_ms"),
                                    .to_ms = r->length_ms,
                                    .cpus = MAX(json_get_count(record, "cpus"), 1),
                                    .ranks = MAX(json_get_count(record, "ranks"), 1)};
}

static void drop_timelines(json_t *runs, size_t kept)
{
    for (size_t i = json_array_size(runs); i--;)
        if (json_object_get(json_array_get(runs, i), "timeline") && kept)
            kept--;
        else
            json_object_del(json_array_get(runs, i), "timeline");
}

void journal_report_drop_timelines(json_t *farm)
{
    drop_timelines(json_object_get(farm, "runs"), 0);
}

static void end_run(struct journal_summary *r)
{
    for (void *at = json_object_iter(r->running); at; at = json_object_iter_next(r->running, at)) {
        struct journal_attempt a = attempt_of(r, json_object_iter_value(at));

        journal_timeline_take(r->timeline, &a);
        journal_usage_take(&r->usage, &a);
    }
    json_put_count(r->run, "length_ms", r->length_ms);
    if (r->has_dependencies && r->last_id)
        json_object_set_new(r->run, "critical_path",
                            critical_path_json(&r->tasks, r->last_id, r->timeline));

    json_t *timeline = journal_timeline_finish(r->timeline);
    if (timeline) {
        drop_timelines(r->runs, TIMELINES_KEPT - 1);
        json_object_set_new(r->run, "timeline", timeline);
    }
}

static void start_run(struct journal_summary *r, const json_t *record)
{
    if (r->run)
        end_run(r);
    r->length_ms = r->last_id = r->last_ms = 0;
    r->has_dependencies = false;
    r->timeline = journal_timeline_new();
    r->began_ms = json_get_count(record, "time_ms");
    r->run =
        xcheck(json_pack("{s:I, s:s, s:i, s:[], s:[]}", "time_ms", (json_int_t)r->began_ms, "host",
                         json_get_text(record, "host"), "length_ms", 0, "slots", "notes"));
    json_array_append_new(r->runs, r->run);
    json_object_clear(r->running);
    json_put_text(r->farm, "file", json_get_text(record, "file"));
}

static struct amount key_of(const json_t *record)
{
    struct amount key;

    snprintf(key.s, sizeof key.s, "%" PRIu64, json_get_count(record, "id"));
    return key;
}

/* Puts RECORD in TASKS, or with IS_IN false takes its task out. */
static void file_under(json_t *tasks, const json_t *record, bool is_in)
{
    if (json_object_size(tasks))
        json_object_del(tasks, key_of(record).s);
    if (is_in)
        json_object_set_new(tasks, key_of(record).s, json_deep_copy(record));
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

/* By its host's clock, unless that disagrees with the farm's. A lost attempt has no length, but may
 * have been seen to run. */
static void place_in_time(const struct journal_summary *r, struct journal_attempt *a)
{
    uint64_t told = since_start(r, a->record, "time_ms");
    uint64_t began = since_start(r, a->record, "began_ms");
    uint64_t ms = MIN(json_get_count(a->record, "run_ms"), told);

    if (!ms && a->outcome != OUTCOME_SUCCEEDED) {
        const json_t *seen = json_object_get(r->running, key_of(a->record).s);

        ms = seen ? told - MIN(since_start(r, seen, "time_ms"), told) : 0;
    }
    a->from_ms =
        began && began <= told - ms && told - ms - began <= DELAY_MAX_MS ? began : told - ms;
    a->to_ms = a->from_ms + ms;
}

static void take_task(struct journal_summary *r, const json_t *record)
{
    struct journal_attempt a = attempt_of(r, record);

    a.outcome = journal_get_outcome(record);
    if (a.outcome == OUTCOMES)
        return;
    place_in_time(r, &a);
    file_under(r->running, record, false);
    file_under(r->failed, record,
               (a.outcome == OUTCOME_FAILED || a.outcome == OUTCOME_TIMED_OUT ||
                a.outcome == OUTCOME_LOST) &&
                   !a.again && json_object_size(r->failed) < JOURNAL_TASKS_LISTED);
    journal_tasks_take(&r->tasks, &a);
    if (!*a.host)
        return;
    if (!json_object_get(r->hosts, a.host))
        json_object_set_new(r->hosts, a.host, counts_new());
    count_up(json_object_get(r->hosts, a.host), outcome_name(a.outcome));
    journal_timeline_take(r->timeline, &a);
    journal_usage_take(&r->usage, &a);
    r->has_dependencies |= json_get_count(record, "released_by") > 0;
    if (!a.again && a.to_ms >= r->last_ms) {
        r->last_id = a.id;
        r->last_ms = a.to_ms;
    }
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
    r->length_ms = MAX(r->length_ms, since_start(r, record, "time_ms"));

    json_int_t at = (json_int_t)r->length_ms;
    if (!strcmp(event, "task"))
        take_task(r, record);
    else if (!strcmp(event, "running"))
        file_under(r->running, record, true);
    else if (!strcmp(event, "added") && json_get_count(record, "id"))
        journal_tasks_take_added(&r->tasks, record, run_number(r), r->length_ms);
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
    if (r.run)
        end_run(&r);
    journal_tasks_finish(&r.tasks, r.farm);
    journal_usage_finish(&r.usage, run_number(&r), r.farm);
    json_object_set_new(r.farm, "failed", list_of(r.failed, true));
    json_object_set_new(r.farm, "running", list_of(r.running, false));
    json_object_set_new(r.farm, "hosts", r.hosts);
    json_object_set_new(r.farm, "runs", r.runs);
    if (result == 0) {
        journal_tell_damage(path, &damage);
        json_array_append(farms, r.farm);
    }
    json_decref(r.farm);
    fclose(file);
    return result < 0 ? error_prefix(err, "%s", path) : 0;
}
