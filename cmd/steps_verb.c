/* qtether steps: its arguments and its table. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cmd/verbs.h"
#include "diagnose/log_finder.h"
#include "diagnose/step_usage.h"
#include "lib/client/client.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "plugin/scheduler.h"

struct steps_options {
    bool json;
    char *job;
};

static const struct option_row rows[] = {
    OPTION("json", 0, NULL, option_flag, offsetof(struct steps_options, json), "print it as JSON"),
};

static int take_job(void *target, const struct option_operands *operands, struct error *err)
{
    ((struct steps_options *)target)->job = operands->words[0];
    return operands->count > 1 ? error_set(err, "it takes one job") : 0;
}

static const struct option_table options = {
    .usage = "Usage: qtether steps [--json] [JOB | LOG]\n\n"
             "Lists each qtether run of a running or ended job, with its CPU time and memory.\n",
    .examples = "  qtether steps 4217\n"
                "  qtether wrap --local-hosts 2 sh -c 'qtether run uname; qtether steps'\n",
    OPTION_ROWS(rows),
    .finish = take_job,
};

static void add_time(struct table *t, const json_t *step, const char *key)
{
    table_text(t,
               json_object_get(step, key) ? amount_of_us(1000 * json_get_count(step, key)).s : "");
}

static void add_step(struct table *t, const json_t *step)
{
    table_count(t, json_get_count(step, "id"));
    if (json_object_get(step, "status"))
        table_count(t, json_get_count(step, "status"));
    else
        table_text(t, json_get_text(step, "state"));
    table_count(t, json_get_count(step, "ranks"));
    table_text(t, json_get_text(step, "hosts"));
    add_time(t, step, "wall_ms");
    add_time(t, step, "cpu_ms");
    if (json_object_get(step, "max_rss_bytes"))
        table_cell(t, "%s (rank %" PRIu64 ")",
                   amount_of_bytes(json_get_count(step, "max_rss_bytes")).s,
                   json_get_count(step, "max_rss_rank"));
    else
        table_text(t, "");
    table_text(t, json_get_text(step, "command"));
}

static void print_usage(const json_t *usage)
{
    const json_t *steps = json_object_get(usage, "steps");
    struct table t;

    if (!json_array_size(steps))
        print_line("Job %s has no step; a step is one qtether run.", json_get_text(usage, "job"));
    table_init(&t, "STEP|STATUS|RANKS|HOSTS|ELAPSED|CPU|MAX RSS|COMMAND");
    for (size_t i = 0; i < json_array_size(steps); i++)
        add_step(&t, json_array_get(steps, i));
    table_print(&t);
    if (json_object_get(usage, "farm_tasks"))
        print_line("Farm tasks have held slots too; 'qtether why JOURNAL' shows them.");
    if (json_get_count(usage, "dropped"))
        print_line("The log lacks %" PRIu64 " events, so steps may be missing.",
                   json_get_count(usage, "dropped"));
    if (json_object_get(usage, "cpu_efficiency_percent"))
        printf("\nCPU efficiency: %" PRIu64 "%% of the time for which the steps held their slots\n",
               json_get_count(usage, "cpu_efficiency_percent"));
    if (json_object_get(usage, "imbalance_percent"))
        printf("Imbalance: the average rank used %" PRIu64 "%% less CPU time than the busiest\n",
               json_get_count(usage, "imbalance_percent"));
    if (json_object_get(usage, "fitting_slot_bytes"))
        printf("Memory: %" PRIu64 "M for each slot would have fitted what was resident\n",
               json_get_count(usage, "fitting_slot_bytes") >> 20);
}

/* The step that has just ended may not be in the file yet. */
static void await_own_log(const struct job *job)
{
    struct error ignored;
    struct client *c = client_open(job, CLIENT_OUTSIDE, &ignored);

    if (c)
        client_await_log(c, true);
    client_close(c);
}

static int show(char *name, bool as_json)
{
    struct found_logs found = {0};
    bool read = log_finder_read((char *[]){name, NULL}, &found);
    bool is_one = found.history.count == 1;
    struct error err;

    if (is_one) {
        json_t *usage = step_usage_json(found.history.jobs);

        if (as_json)
            json_print(usage);
        else
            print_usage(usage);
        json_decref(usage);
    } else if (read) {
        if (found.history.count)
            error_set(&err, "%s stands for %zu jobs; name one, such as %s", name,
                      found.history.count, found.history.jobs->job);
        else if (found.jobs.count)
            error_set(&err, "job %s has no log in %s; 'qtether why %s' asks the scheduler", name,
                      found.directory, name);
        else
            error_set(&err, "%s holds no job's log", name);
        error_print(&err);
    }
    found_logs_free(&found);
    return finish_output(read && is_one ? 0 : EXIT_QTETHER);
}

int steps_main(char **argv)
{
    struct steps_options o = {0};
    struct error err;
    struct job own;
    int parsed = option_parse(&options, argv, &o, &err);
    bool inside = job_from_environment(&own);

    if (!parsed && !o.job && !inside)
        parsed = error_set(&err, "outside a job, name one");
    if (parsed)
        return option_explain(&options, *argv, parsed, &err);
    if (inside && (!o.job || !strcmp(o.job, own.id)))
        await_own_log(&own);
    return show(o.job ? o.job : own.id, o.json);
}
