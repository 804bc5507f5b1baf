#include "diagnose/step_usage.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    STEP_USAGE_VERSION = 1,
    MIB = 1 << 20,
    MARGIN_PERCENT = 20
};

static const char *const copied[] = {
    "command",      "status",         "ranks",           "hosts",           "slots",
    "wall_ms",      "cpu_ms",         "min_rank_cpu_ms", "max_rank_cpu_ms", "max_rss_bytes",
    "max_rss_rank", "slot_rss_bytes", "ranks_measured"};

/* STEPS has each under its number. */
static void take(json_t *steps, const struct event *e, bool job_ended)
{
    uint64_t id = json_get_count(e->json, "step");
    char key[24];

    snprintf(key, sizeof key, "%" PRIu64, id);
    if (!json_object_get(steps, key))
        json_object_set_new(steps, key, xcheck(json_object()));

    json_t *step = json_object_get(steps, key);
    json_put_count(step, "id", id);
    json_put_text(step, "state",
                  !strcmp(e->name, "step-end") ? "ended"
                  : job_ended                  ? "cut-short"
                                               : "running");
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        if (json_object_get(e->json, copied[i]))
            json_object_set(step, copied[i], json_object_get(e->json, copied[i]));
}

static uint64_t percent(double part, double whole)
{
    return (uint64_t)MIN(100 * part / whole + 0.5, UINT32_MAX);
}

/* A step with a lost rank has only part of its usage, and would make the job look idle. */
static bool is_measured(const json_t *step)
{
    return json_get_count(step, "ranks") &&
           json_get_count(step, "ranks_measured") == json_get_count(step, "ranks");
}

static void sum_up(const json_t *steps, json_t *out)
{
    double used = 0;
    double held = 0;
    double if_all_were_busiest = 0;
    uint64_t a_slot = 0;

    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *s = json_array_get(steps, i);

        a_slot = MAX(a_slot, json_get_count(s, "slot_rss_bytes"));
        if (!is_measured(s))
            continue;
        used += (double)json_get_count(s, "cpu_ms");
        held += (double)json_get_count(s, "wall_ms") * (double)json_get_count(s, "slots");
        if_all_were_busiest +=
            (double)json_get_count(s, "max_rank_cpu_ms") * (double)json_get_count(s, "ranks");
    }
    if (held > 0)
        json_put_count(out, "cpu_efficiency_percent", percent(used, held));
    if (if_all_were_busiest > 0)
        json_put_count(out, "imbalance_percent",
                       percent(MAX(if_all_were_busiest - used, 0), if_all_were_busiest));
    if (a_slot)
        json_put_count(out, "fitting_slot_bytes",
                       ((a_slot + a_slot / 100 * MARGIN_PERCENT) / MIB + 1) * MIB);
}

json_t *step_usage_json(const struct job_report *log)
{
    json_t *by_id = xcheck(json_object());
    json_t *steps = xcheck(json_array());
    json_t *out = xcheck(json_object());
    bool ended = job_report_ended(log);
    bool has_farm_tasks = false;

    for (const struct event *e = log->events; e < log->events + log->count; e++) {
        has_farm_tasks =
            e->kind != EVENT_JOB_START && (has_farm_tasks || !strcmp(e->name, "farm-steps"));
        if (e->kind == EVENT_JOB_START)
            json_object_clear(by_id);
        else if (!strcmp(e->name, "step-start") || !strcmp(e->name, "step-end"))
            take(by_id, e, ended);
    }
    for (void *at = json_object_iter(by_id); at; at = json_object_iter_next(by_id, at))
        json_array_append(steps, json_object_iter_value(at));
    json_put_count(out, "version", STEP_USAGE_VERSION);
    json_put_text(out, "job", log->job);
    json_object_set_new(out, "steps", steps);
    json_put_count(out, "dropped", log->dropped);
    if (has_farm_tasks)
        json_object_set_new(out, "farm_tasks", json_true());
    sum_up(steps, out);
    json_decref(by_id);
    return out;
}
