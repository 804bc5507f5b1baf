#include "diagnose/job_verdict.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "diagnose/status_fetch.h"
#include "lib/job/report.h"
#include "lib/job/verdict.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"
#include "plugin/common/submission.h"
#include "plugin/common/submit.h"

enum {
    FAILURES_SHOWN = 20
};

void job_verdict_digest(const struct job_report *log, struct job_digest *d,
                        void (*each)(void *arg, const struct job_report *log,
                                     const struct job_digest *run),
                        void *arg)
{
    *d = (struct job_digest){0};
    for (size_t i = 0; log && i < log->count; i++) {
        job_digest_add(d, log->events[i].json, log->events[i].ms);
        if (each && (i + 1 == log->count || log->events[i + 1].kind == EVENT_JOB_START))
            each(arg, log, d);
    }
}

static void put_texts(json_t *object, const char *key, const struct strv *texts)
{
    json_t *list = xcheck(json_array());

    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(list, json_text(texts->v[i]));
    json_object_set_new(object, key, list);
}

static json_t *describe(const struct job_digest *d)
{
    json_t *verdict = xcheck(json_object());
    struct buf text = {0};

    buf_printf(&text, "Job %s ", d->job);
    verdict_describe(d, &text);
    buf_add(&text, ".", 1);
    json_put_text(verdict, "kind", verdict_name(verdict_of(d)));
    json_put_text(verdict, "text", buf_str(&text));
    if (d->end.kind)
        job_end_to_json(verdict, &d->end);
    if (d->linked)
        json_put_count(verdict, "link_ms", d->link_ms);
    buf_free(&text);
    return verdict;
}

json_t *job_verdict_of_log(const struct job_report *log)
{
    struct job_digest d;

    job_verdict_digest(log, &d, NULL, NULL);

    json_t *verdict = describe(&d);
    job_digest_free(&d);
    return verdict;
}

/* What the qsub shim would say of the same request today. */
static void check_request(const struct scheduler_submit *scheduler, struct job_inquiry *q,
                          struct strv *findings)
{
    struct submission s = {.argv = q->request.v};
    struct settings settings;
    struct error err;
    void *request = q->request.count ? scheduler->read_request(&s) : NULL;

    settings_defaults(&settings);
    if (request && s.parallel &&
        scheduler->check_request(request, &s, &settings, q->deadline, &err) < 0) {
        strv_addf(&q->unasked, "whether its request can be met: %s", err.text);
    } else if (request && s.parallel) {
        strv_add_all(findings, s.refusals.v);
        strv_add_all(findings, s.warnings.v);
        if (!findings->count)
            strv_add(findings, "its request is within what the cluster has");
    }
    if (request)
        scheduler->free_request(request);
    submission_free(&s);
}

/* A later run of a requeued job outdates what is on record of an earlier one. */
static void ask_scheduler(struct job_digest *d, struct job_inquiry *q, struct strv *findings)
{
    enum scheduler_kind kind = *d->scheduler ? scheduler_named(d->scheduler) : scheduler_of_host();
    const struct scheduler_submit *scheduler = scheduler_submit(kind);

    if (!isdigit((unsigned char)*q->id) || (d->end.kind == END_EXITED && !d->end.status))
        return;
    if (!scheduler || !scheduler->present()) {
        strv_addf(&q->unasked, "the scheduler: this host %s%s", scheduler ? "lacks " : "has none",
                  scheduler ? scheduler->sought : "");
        return;
    }
    scheduler->inquire(q);
    check_request(scheduler, q, findings);
    if (q->end.kind >= END_WAITING && !(q->end.kind == END_RUNNING && d->end.kind))
        d->end = q->end;
    else if (q->end.kind < END_WAITING)
        job_end_join(&d->end, &q->end);
}

/* A step that waits for slots only follows from those that hold them, so it is named last. */
static void describe_waits(const json_t *status, struct job_end *e)
{
    const json_t *steps = json_object_get(status, "steps");
    struct buf text = {0};

    for (int queued = 0; queued < 2; queued++) {
        for (size_t i = 0; i < json_array_size(steps); i++) {
            const json_t *step = json_array_get(steps, i);

            if (!*json_get_text(step, "waits_for") ||
                (strcmp(json_get_text(step, "state"), "waiting") == 0) != queued)
                continue;
            buf_printf(&text, "%sstep %" PRIu64 " (%s) waits for %s", text.len ? "; " : "",
                       json_get_count(step, "id"), json_get_text(step, "command"),
                       json_get_text(step, "waits_for"));
            break;
        }
    }
    if (json_is_true(json_object_get(status, "suspended")))
        REPORT_SET(e->words, "it is suspended");
    else
        REPORT_SET(e->words, "%s", buf_str(&text));
    buf_free(&text);
}

static json_t *ask_job(struct job_digest *d, struct job_inquiry *q)
{
    struct error err;
    bool may_run = d->end.kind == END_RUNNING || (!d->end.kind && !d->ended && d->began_ms);
    json_t *status = may_run ? status_fetch(q->id, &err) : NULL;

    if (status) {
        d->end = (struct job_end){.kind = END_RUNNING};
        describe_waits(status, &d->end);
    } else if (d->end.kind == END_RUNNING) {
        strv_addf(&q->unasked, "what it is doing: %s", err.text);
    }
    return status;
}

json_t *job_verdict_ask(const char *id, const struct job_report *log, bool looks_inside)
{
    struct job_digest d;
    struct job_inquiry q = {
        .deadline = clock_ms() + BATCH_ASK_MS, .wants_reasons = true, .record = &d};
    struct strv findings = {0};

    job_verdict_digest(log, &d, NULL, NULL);
    REPORT_SET(q.id, "%s", id);
    ask_scheduler(&d, &q, &findings);
    REPORT_SET(d.job, "%s", q.id);

    json_t *status = looks_inside ? ask_job(&d, &q) : NULL;
    json_t *verdict = describe(&d);
    put_texts(verdict, "unasked", &q.unasked);
    put_texts(verdict, "checks", &findings);
    if (status)
        json_object_set_new(verdict, "now", status);
    strv_free(&findings);
    strv_free(&q.unasked);
    strv_free(&q.request);
    job_digest_free(&d);
    return verdict;
}

static void add_lines(const char *prefix, const char *text, struct buf *out)
{
    struct strv lines = {0};

    strv_split(&lines, text, "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        text_make_printable(lines.v[i], strlen(lines.v[i]));
        buf_printf(out, "%s%s\n", prefix, lines.v[i]);
    }
    strv_free(&lines);
}

void job_verdict_add_failure(const json_t *event, struct buf *out)
{
    char *sentence = event_describe_failed_work(event);

    text_make_printable(sentence, strlen(sentence));
    buf_printf(out, "%s\n", sentence);
    add_lines("  then:   ", json_get_text(event, "followed"), out);
    add_lines("  stderr: ", json_get_text(event, "stderr"), out);
    free(sentence);
}

/* A farm's summary is shown however many of its tasks were left out. */
void job_verdict_failed_work(const struct job_report *log, struct buf *out)
{
    size_t first = log->count - 1;
    size_t count = 0;

    while (first && log->events[first].kind != EVENT_JOB_START)
        first--;
    for (const struct event *e = log->events + first; e < log->events + log->count; e++)
        if (event_tells_of_failed_work(e->json) &&
            (!strcmp(e->name, "farm-end") || count++ < FAILURES_SHOWN))
            job_verdict_add_failure(e->json, out);
    if (count > FAILURES_SHOWN)
        buf_printf(out, "... and %zu more, which --json gives\n", count - FAILURES_SHOWN);
}
