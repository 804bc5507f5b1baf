#include "cmd/why/farm_view.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cmd/why/usage_view.h"
#include "diagnose/job_verdict.h"
#include "farm/controller/journal.h"
#include "lib/util/text.h"

enum {
    ROWS_SHOWN = 20,
    NAMES_SHOWN = 5
};

void farm_view_summary(const json_t *farm, struct buf *out)
{
    const json_t *outcomes = json_object_get(farm, "outcomes");
    size_t running = json_array_size(json_object_get(farm, "running"));
    uint64_t left = json_get_count(farm, "tasks") + json_get_count(farm, "tasks_added");

    buf_printf(out, "The farm of %s:",
               *json_get_text(farm, "file") ? json_get_text(farm, "file") : "added tasks");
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

void farm_view_task(const json_t *task, struct buf *out)
{
    const char *name = json_get_text(task, "name");
    uint64_t line = json_get_count(task, "line");
    size_t start = out->len;

    buf_printf(out, "%" PRIu64, json_get_count(task, "id"));
    if (line)
        buf_printf(out, " (%s%sline %" PRIu64 ")", name, *name ? ", " : "", line);
    else if (*name)
        buf_printf(out, " (%s)", name);
    text_make_printable(out->data + start, out->len - start);
}

static void add_running(const json_t *task, struct buf *out)
{
    buf_printf(out, "task ");
    farm_view_task(task, out);
    buf_printf(out, " has run on %s since %.19sZ\n", json_get_text(task, "host"),
               stamp_of((int64_t)json_get_count(task, "time_ms")).s);
}

/* Ends a line with the first few of COUNT tasks: those in TASKS whose "caused_by" is CAUSE. */
static void add_names(const json_t *tasks, uint64_t cause, uint64_t count, struct buf *out)
{
    uint64_t shown = 0;

    for (size_t i = 0; i < json_array_size(tasks) && shown < NAMES_SHOWN; i++) {
        if (json_get_count(json_array_get(tasks, i), "caused_by") != cause)
            continue;
        buf_printf(out, shown++ ? ", " : ": ");
        farm_view_task(json_array_get(tasks, i), out);
    }
    if (shown && shown < count)
        buf_printf(out, " and %" PRIu64 " more", count - shown);
    buf_printf(out, "\n");
}

static void add_count(uint64_t count, const char *what, struct buf *out)
{
    buf_printf(out, "%" PRIu64 " %s %s", count, count == 1 ? "task was" : "tasks were", what);
}

static const char *fate_of(const json_t *task)
{
    static const char *const fates[OUTCOMES + 1] = {[OUTCOME_FAILED] = "failed",
                                                    [OUTCOME_TIMED_OUT] = "timed out",
                                                    [OUTCOME_LOST] = "was lost",
                                                    [OUTCOME_STOPPED] = "was stopped",
                                                    [OUTCOME_CANCELLED] = "was cancelled"};
    const char *fate = fates[journal_get_outcome(task)];

    return fate ? fate : "had not succeeded";
}

static void add_skipped(const json_t *farm, struct buf *out)
{
    const json_t *causes = json_object_get(farm, "skip_causes");

    for (size_t i = 0; i < MIN(json_array_size(causes), ROWS_SHOWN); i++) {
        const json_t *cause = json_array_get(causes, i);
        uint64_t count = json_get_count(cause, "skipped");

        add_count(count, "skipped, since task ", out);
        farm_view_task(cause, out);
        buf_printf(out, " %s", fate_of(cause));
        add_names(json_object_get(farm, "skipped"), json_get_count(cause, "id"), count, out);
    }
    if (json_array_size(causes) > ROWS_SHOWN)
        buf_printf(out, "... and more, which --json gives\n");
}

/* WHAT is also the key of their list. */
static void add_listed(const json_t *farm, const char *what, uint64_t count, struct buf *out)
{
    if (!count)
        return;
    add_count(count, what, out);
    add_names(json_object_get(farm, what), 0, count, out);
}

static void add_some(const json_t *tasks, void (*add)(const json_t *task, struct buf *out),
                     struct buf *out)
{
    for (size_t i = 0; i < MIN(json_array_size(tasks), ROWS_SHOWN); i++)
        add(json_array_get(tasks, i), out);
    if (json_array_size(tasks) > ROWS_SHOWN)
        buf_printf(out, "... and more, which --json gives\n");
}

void farm_view_tasks(const json_t *farm, struct buf *out)
{
    add_some(json_object_get(farm, "failed"), job_verdict_add_failure, out);
    add_skipped(farm, out);
    add_listed(farm, "cancelled", json_get_count(json_object_get(farm, "outcomes"), "cancelled"),
               out);
    add_listed(farm, "added", json_get_count(farm, "tasks_added"), out);
    add_some(json_object_get(farm, "running"), add_running, out);
}

void farm_view_run_summary(const json_t *run, struct buf *out)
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

void farm_view_notes(const json_t *run, struct buf *out)
{
    const json_t *notes = json_object_get(run, "notes");

    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        const char *text = json_get_text(note, "text");

        buf_printf(out, "+%-8s %s\n", amount_of_us(json_get_count(note, "ms") * 1000).s,
                   text + (text_starts_with(text, "qtether: ") ? strlen("qtether: ") : 0));
    }
}

static struct amount time_of(const json_t *object, const char *key)
{
    return amount_of_us(json_get_count(object, key) * 1000);
}

static uint64_t length_of(const json_t *link)
{
    return json_get_count(link, "wait_ms") + json_get_count(link, "retried_ms") +
           json_get_count(link, "run_ms");
}

static bool is_among_longest(const json_t *links, size_t at)
{
    uint64_t own = length_of(json_array_get(links, at));
    size_t before = 0;

    for (size_t i = 0; i < json_array_size(links) && before < ROWS_SHOWN; i++)
        before += length_of(json_array_get(links, i)) + (i < at) > own;
    return before < ROWS_SHOWN;
}

static void add_link(const json_t *link, bool has_retries, struct table *t)
{
    struct buf task = {0};

    farm_view_task(link, &task);
    table_text(t, buf_str(&task));
    table_text(t, json_get_text(link, "host"));
    table_text(t, time_of(link, "wait_ms").s);
    table_text(t, time_of(link, "run_ms").s);
    if (has_retries)
        table_text(t, time_of(link, "retried_ms").s);
    buf_free(&task);
}

void farm_view_path(const json_t *run, struct buf *out, struct table *t)
{
    const json_t *path = json_object_get(run, "critical_path");
    const json_t *links = json_object_get(path, "tasks");
    uint64_t count = json_get_count(path, "count");
    bool has_retries = json_get_count(path, "retried_ms");

    buf_printf(out,
               "The critical path, of %" PRIu64 " task%s, ran for %s and waited to start for %s",
               count, count == 1 ? "" : "s", time_of(path, "run_ms").s, time_of(path, "wait_ms").s);
    if (has_retries)
        buf_printf(out, "; earlier attempts took %s", time_of(path, "retried_ms").s);
    if (count > ROWS_SHOWN)
        buf_printf(out, ". Its %d longest", ROWS_SHOWN);
    buf_printf(out, ":");
    table_init(t, has_retries ? "TASK|HOST|WAITED|RAN|EARLIER ATTEMPTS" : "TASK|HOST|WAITED|RAN");
    for (size_t i = 0; i < json_array_size(links); i++)
        if (is_among_longest(links, i))
            add_link(json_array_get(links, i), has_retries, t);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

void farm_view_hosts(const json_t *farm, struct table *t)
{
    json_t *hosts = json_object_get(farm, "hosts");
    bool has_cancelled = json_object_get(farm, "cancelled");
    struct strv names = {0};

    for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
        strv_add(&names, json_object_iter_key(at));
    if (names.count)
        qsort(names.v, names.count, sizeof *names.v, by_name);
    table_init(t, has_cancelled ? "HOST|SUCCEEDED|FAILED|TIMED OUT|LOST|STOPPED|CANCELLED"
                                : "HOST|SUCCEEDED|FAILED|TIMED OUT|LOST|STOPPED");
    for (size_t i = 0; i < names.count; i++) {
        table_text(t, names.v[i]);
        for (enum task_outcome o = 0; o < OUTCOMES; o++)
            if (o != OUTCOME_SKIPPED && (o != OUTCOME_CANCELLED || has_cancelled))
                table_count(t, json_get_count(json_object_get(hosts, names.v[i]), outcome_name(o)));
    }
    strv_free(&names);
}

/* Empties TEXT, which is whole lines. */
static void print_lines(struct buf *text)
{
    for (const char *line = text_take_line(text); line; line = text_take_line(text))
        print_line("%s", line);
    buf_free(text);
}

static void print_run(const json_t *run)
{
    struct buf text = {0};
    struct table path;

    buf_printf(&text, "\n");
    farm_view_run_summary(run, &text);
    buf_printf(&text, "\n");
    farm_view_notes(run, &text);
    print_lines(&text);
    if (!json_object_get(run, "critical_path"))
        return;
    buf_printf(&text, "\n");
    farm_view_path(run, &text, &path);
    buf_printf(&text, "\n");
    print_lines(&text);
    table_print(&path);
}

static void print_usage(const json_t *farm)
{
    struct buf text = {0};
    struct table groups;

    print_line("What the tasks used:");
    usage_view_table(farm, ROWS_SHOWN, &groups);
    table_print(&groups);
    usage_view_remarks(farm, ROWS_SHOWN, &text);
    buf_printf(&text, "\n");
    print_lines(&text);
}

void farm_view_print(const json_t *farm)
{
    const json_t *runs = json_object_get(farm, "runs");
    struct buf text = {0};
    struct table hosts;

    farm_view_summary(farm, &text);
    buf_printf(&text, "\n");
    farm_view_tasks(farm, &text);
    print_lines(&text);
    for (size_t i = 0; i < json_array_size(runs); i++)
        print_run(json_array_get(runs, i));
    putchar('\n');
    if (json_object_get(farm, "usage"))
        print_usage(farm);
    farm_view_hosts(farm, &hosts);
    table_print(&hosts);
}
