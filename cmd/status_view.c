#include "cmd/status_view.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostrange.h"
#include "lib/job/report_json.h"
#include "lib/job/reportset.h"
#include "lib/util/table.h"

enum {
    COMMAND_SHOWN = 48
};

static void add_ms(struct table *t, const json_t *object, const char *key)
{
    table_text(t, json_object_get(object, key) ? amount_of_us(json_get_count(object, key) * 1000).s
                                               : "");
}

static void add_bytes(struct table *t, const json_t *object, const char *key)
{
    table_text(t,
               json_object_get(object, key) ? amount_of_bytes(json_get_count(object, key)).s : "");
}

static void add_count(struct table *t, const json_t *object, const char *key)
{
    if (json_object_get(object, key))
        table_count(t, json_get_count(object, key));
    else
        table_text(t, "");
}

/* A host that is idle, or already known to be in trouble, was not asked. */
static bool gave_no_answer(const json_t *host)
{
    const char *state = json_get_text(host, "state");

    return !json_is_true(json_object_get(host, "answered")) &&
           (!strcmp(state, "up") || !strcmp(state, "silent"));
}

static void add_host(struct table *t, const json_t *host)
{
    const json_t *link = json_object_get(host, "link");
    const json_t *memory = json_object_get(host, "memory");
    const json_t *pressure = json_object_get(memory, "pressure_percent");
    uint64_t rtt = json_get_count(link, "rtt_us");

    table_text(t, json_get_text(host, "host"));
    table_cell(t, "%s%s", json_get_text(host, "state"), gave_no_answer(host) ? ", no answer" : "");
    table_text(t, json_get_text(link, "parent"));
    table_text(t, rtt ? amount_of_us(rtt).s : "");
    add_count(t, link, "reconnects");
    add_bytes(t, link, "queued_bytes");
    add_count(t, host, "task_count");
    add_bytes(t, memory, "available_bytes");
    if (pressure)
        table_cell(t, "%.1f%%", json_number_value(pressure));
    else
        table_text(t, "");
}

static bool has_farm_tasks(const json_t *hosts)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *tasks = json_object_get(json_array_get(hosts, i), "tasks");

        for (size_t j = 0; j < json_array_size(tasks); j++)
            if (json_object_get(json_array_get(tasks, j), "farm_task"))
                return true;
    }
    return false;
}

/* Returns how many of the host's tasks the agent did not list. */
static uint64_t add_tasks(struct table *t, const json_t *host, bool with_farm)
{
    const json_t *tasks = json_object_get(host, "tasks");

    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i);

        table_text(t, json_get_text(host, "host"));
        add_count(t, json_get_count(task, "pid") ? task : NULL, "pid");
        table_text(t, json_get_text(task, "state"));
        add_ms(t, task, "age_ms");
        add_ms(t, task, "cpu_ms");
        add_bytes(t, task, "rss_bytes");
        if (json_object_get(task, "step"))
            table_cell(t, "%" PRIu64 ".%" PRIu64, json_get_count(task, "step"),
                       json_get_count(task, "rank"));
        else
            table_text(t, "");
        if (with_farm) {
            add_count(t, task, "farm_task");
            table_cell(t, "%.*s", COMMAND_SHOWN, json_get_text(task, "name"));
        }
        table_cell(t, "%.*s", COMMAND_SHOWN, json_get_text(task, "command"));
        table_text(t, json_get_text(task, "waits_for"));
    }
    return json_get_count(host, "task_count") - json_array_size(tasks);
}

static void print_steps(const json_t *steps)
{
    struct table t;

    table_init(&t, "STEP|STATE|AGE|RANKS|HOSTS|COMMAND|WAITS FOR");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);

        add_count(&t, step, "id");
        table_text(&t, json_get_text(step, "state"));
        add_ms(&t, step, "age_ms");
        add_count(&t, step, "ranks");
        table_text(&t, json_get_text(step, "hosts"));
        table_cell(&t, "%.*s", COMMAND_SHOWN, json_get_text(step, "command"));
        table_text(&t, json_get_text(step, "waits_for"));
    }
    if (json_array_size(steps))
        putchar('\n');
    table_print(&t);
}

static void print_tables(const json_t *hosts, const json_t *steps)
{
    struct table links;
    struct table tasks;
    bool with_farm = has_farm_tasks(hosts);
    uint64_t unlisted = 0;

    table_init(&links, "HOST|STATE|PARENT|RTT|RECONNECTS|QUEUED|TASKS|FREE MEMORY|PRESSURE");
    table_init(&tasks, with_farm
                           ? "HOST|PID|STATE|AGE|CPU|RSS|STEP.RANK|TASK|NAME|COMMAND|WAITS FOR"
                           : "HOST|PID|STATE|AGE|CPU|RSS|STEP.RANK|COMMAND|WAITS FOR");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        add_host(&links, json_array_get(hosts, i));
        unlisted += add_tasks(&tasks, json_array_get(hosts, i), with_farm);
    }
    table_print(&links);
    print_steps(steps);
    if (tasks.cells.count > tasks.columns)
        putchar('\n');
    table_print(&tasks);
    if (unlisted)
        printf("... and %" PRIu64 " more tasks\n", unlisted);
}

static void print_trouble(const json_t *hosts)
{
    struct reportset *reports = reportset_create();
    struct strv mute = {0};
    struct buf text = {0};
    struct report r;

    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);

        if (gave_no_answer(host))
            strv_add(&mute, json_get_text(host, "host"));
        if (!json_object_get(host, "report"))
            continue;
        json_get_report(json_object_get(host, "report"), &r);
        reportset_add(reports, &r);
    }
    if (mute.count) {
        hostrange_compress((const char *const *)mute.v, mute.count, &text);
        putchar('\n');
        print_line("No answer from %s.", buf_str(&text));
        buf_free(&text);
    }
    reportset_reached(reports, NULL);
    reportset_format(reports, &text);
    if (text.len)
        printf("\n%s", buf_str(&text));
    buf_free(&text);
    strv_free(&mute);
    reportset_destroy(reports);
}

void status_view_print(const json_t *status)
{
    const json_t *hosts = json_object_get(status, "hosts");
    uid_t uid = (uid_t)json_get_count(status, "uid");
    const struct passwd *other = uid && uid != geteuid() ? getpwuid(uid) : NULL;

    if (*json_get_text(status, "leader")) {
        print_line("Job %s (%s)%s%s, led from %s for %s%s", json_get_text(status, "job"),
                   json_get_text(status, "scheduler"), other ? " of " : "",
                   other ? other->pw_name : "", json_get_text(status, "leader"),
                   amount_of_us(json_get_count(status, "age_ms") * 1000).s,
                   json_is_true(json_object_get(status, "suspended")) ? ", suspended" : "");
        putchar('\n');
    }
    print_tables(hosts, json_object_get(status, "steps"));
    print_trouble(hosts);
}
