#include "diagnose/job_report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostrange.h"
#include "lib/job/report_json.h"
#include "lib/job/reportset.h"

enum {
    LIKE_EVENTS_GAP_MS = 10000
};

void job_report_summary(const struct job_report *s, struct buf *out)
{
    buf_printf(out, "Job %s (%s), %.19sZ, %s: %" PRIu64 " failure%s, %" PRIu64 " retr%s", s->job,
               s->scheduler, stamp_of(s->events[0].ms).s,
               amount_of_us((uint64_t)job_report_length_ms(s) * 1000).s, s->failures,
               s->failures == 1 ? "" : "s", s->retries, s->retries == 1 ? "y" : "ies");
    if (s->runs > 1)
        buf_printf(out, ", in %u runs", s->runs);
    if (s->dropped)
        buf_printf(out, "; %" PRIu64 " more events were not logged", s->dropped);
    if (!job_report_ended(s))
        buf_printf(out, "; no end is logged, so it still runs or its leader was killed");
}

struct episode {
    const struct event *first;
    int64_t last_ms;
    size_t events;
    struct strv hosts, senders;
};

static void add_range(struct table *t, struct strv *names)
{
    struct buf range = {0};

    hostrange_compress((const char *const *)names->v, names->count, &range);
    table_text(t, buf_str(&range));
    buf_free(&range);
    strv_free(names);
}

static void add_episode(struct table *t, const struct job_report *s, struct episode *ep)
{
    const struct event *e = ep->first;

    table_cell(t, "+%.3f s", (double)(e->ms - s->events[0].ms) / 1000);
    table_text(t, e->name);
    add_range(t, &ep->hosts);
    add_range(t, &ep->senders);
    if (ep->events > 1 && ep->last_ms - e->ms >= 1000)
        table_cell(t, "%s%s%zu events over %s", json_get_text(e->line, "code"), e->line ? ", " : "",
                   ep->events, amount_of_us((uint64_t)(ep->last_ms - e->ms) * 1000).s);
    else
        table_text(t, json_get_text(e->line, "code"));
}

void job_report_table(const struct job_report *s, struct table *t)
{
    struct episode *episodes = xcalloc(s->count, sizeof *episodes);
    json_t *latest = xcheck(json_object()); /* the episode of each name and code */
    size_t count = 0;

    for (const struct event *e = s->events; e < s->events + s->count; e++) {
        if (e->kind == EVENT_DETAIL || e->kind == EVENT_JOB_EXIT)
            continue;

        char *key = xasprintf("%s\n%s", e->name, json_get_text(e->line, "code"));

        if (!*e->host || e->kind == EVENT_JOB_START)
            json_object_clear(latest);
        if (!json_object_get(latest, key) ||
            e->ms - episodes[json_get_count(latest, key)].last_ms > LIKE_EVENTS_GAP_MS) {
            json_put_count(latest, key, count);
            episodes[count++].first = e;
        }
        struct episode *ep = &episodes[json_get_count(latest, key)];

        ep->last_ms = e->ms;
        ep->events++;
        if (*e->host)
            strv_add(&ep->hosts, e->host);
        if (*e->from)
            strv_add(&ep->senders, e->from);
        free(key);
    }
    table_init(t, "TIME|EVENT|HOST|FROM|DETAIL");
    for (size_t i = 0; i < count; i++)
        add_episode(t, s, &episodes[i]);
    json_decref(latest);
    free(episodes);
}

enum trouble_fate {
    FAILED,
    OPEN,
    PASSED,
    FATES
};

static void add_report(struct reportset *set, const json_t *line)
{
    struct report r;

    if (!line)
        return;
    json_get_report(line, &r);
    reportset_add(set, &r);
}

static void sort_out(const struct job_report *s, struct reportset *sets[FATES])
{
    json_t *pending = xcheck(json_object()); /* each host's latest retry */

    for (const struct event *e = s->events; e < s->events + s->count; e++) {
        bool mended = e->kind == EVENT_HOST_UP || e->kind == EVENT_LINK_RESUMED;

        if (event_is_retry(e))
            json_object_set(pending, e->host, e->line);
        if (event_is_failure(e))
            add_report(sets[FAILED], e->line);
        if (mended)
            add_report(sets[PASSED], json_object_get(pending, e->host));
        if (mended || e->kind == EVENT_HOST_FAILED || e->kind == EVENT_HOST_LOST)
            json_object_del(pending, e->host);
        if (mended && strcmp(e->host, e->from) != 0)
            for (int i = 0; i < FATES; i++)
                reportset_reached(sets[i], *e->from ? e->from : NULL);
    }
    for (void *it = json_object_iter(pending); it; it = json_object_iter_next(pending, it))
        add_report(sets[OPEN], json_object_iter_value(it));
    json_decref(pending);
}

void job_report_reports(const struct job_report *s, struct buf *out)
{
    static const char *const titles[FATES] = {
        "Failures:", "Trouble that had not passed when the log ends:", "Trouble that passed:"};
    struct reportset *sets[FATES];

    for (int i = 0; i < FATES; i++)
        sets[i] = reportset_create();
    sort_out(s, sets);
    for (int i = 0; i < FATES; i++) {
        if (!reportset_empty(sets[i]))
            buf_printf(out, "%s%s\n", out->len ? "\n" : "", titles[i]);
        reportset_format(sets[i], out);
        reportset_destroy(sets[i]);
    }
}

static json_t *event_json(const struct event *e)
{
    json_t *out = xcheck(json_object());

    json_put_text(out, "time", stamp_of(e->ms).s);
    json_put_text(out, "event", e->name);
    json_put_text(out, "host", e->host);
    json_put_text(out, "from", e->from);
    json_object_update_missing(out, e->line || e->kind >= EVENT_JOB_EXIT ? e->json : NULL);
    json_object_del(out, "version");
    json_object_del(out, "scheduler");
    json_object_del(out, "job");
    return out;
}

json_t *job_report_json(const struct job_report *s)
{
    json_t *out = xcheck(json_object());
    json_t *events = xcheck(json_array());

    json_put_text(out, "job", s->job);
    json_put_text(out, "scheduler", s->scheduler);
    json_put_text(out, "log", s->path);
    json_put_count(out, "runs", s->runs);
    json_object_set_new(out, "ended", json_boolean(job_report_ended(s)));
    json_put_count(out, "failures", s->failures);
    json_put_count(out, "retries", s->retries);
    json_put_count(out, "dropped", s->dropped);
    for (size_t i = 0; i < s->count; i++)
        json_array_append_new(events, event_json(&s->events[i]));
    json_object_set_new(out, "events", events);
    return out;
}
