#include "cmd/why/answer.h"

#include <stdlib.h>
#include <string.h>

#include "diagnose/job_report.h"
#include "diagnose/job_verdict.h"
#include "diagnose/journal_report.h"
#include "diagnose/tally.h"
#include "lib/util/text.h"

enum {
    WHY_JSON_VERSION = 1
};

/* Takes VERDICT. */
static void add_job(struct why_answer *a, const char *id, json_t *verdict)
{
    json_array_append_new(
        a->jobs, xcheck(json_pack("{s:o, s:o}", "job", json_text(id), "verdict", verdict)));
}

static void add_lines(const json_t *texts, const char *before, struct buf *out)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        size_t start = out->len;

        buf_printf(out, "%s%s", before, json_string_value(json_array_get(texts, i)));
        text_make_printable(out->data + start, out->len - start);
        buf_add(out, "\n", 1);
    }
}

static bool ask_after_unlogged(struct why_answer *a, const char *id)
{
    json_t *verdict = job_verdict_ask(id, NULL, a->looks_into_jobs);
    struct buf unasked = {0};
    struct error err;

    if (strcmp(json_get_text(verdict, "kind"), verdict_name(VERDICT_UNKNOWN)) != 0) {
        add_job(a, id, verdict);
        return true;
    }
    error_set(&err, "job %s has no log in %s, and no scheduler has told of it", id,
              a->found.directory);
    error_print(&err);
    add_lines(json_object_get(verdict, "unasked"), "  could not ask ", &unasked);
    fputs(buf_str(&unasked), stderr);
    buf_free(&unasked);
    json_decref(verdict);
    return false;
}

bool why_answer_find(struct why_answer *a, char *const *names)
{
    const struct found_logs *f = &a->found;
    bool well = log_finder_read(names, &a->found);

    a->jobs = xcheck(json_array());
    for (const struct job_report *s = f->history.jobs; s != f->history.jobs + f->history.count; s++)
        add_job(a, s->job,
                strv_has(&f->jobs, s->job) ? job_verdict_ask(s->job, s, a->looks_into_jobs)
                                           : job_verdict_of_log(s));
    for (size_t i = 0; i < f->jobs.count; i++)
        if (!found_logs_find(f, f->jobs.v[i]))
            well &= ask_after_unlogged(a, f->jobs.v[i]);
    a->tally = tally_create(&f->history);
    a->rates = rates_json(f->rates);
    a->pattern = rates_pattern(f->rates);
    return well;
}

void why_answer_free(struct why_answer *a)
{
    json_decref(a->jobs);
    json_decref(a->tally);
    json_decref(a->rates);
    json_decref(a->pattern);
    found_logs_free(&a->found);
}

bool why_answer_is_empty(const struct why_answer *a)
{
    return !json_array_size(a->jobs) && !json_array_size(a->found.farms) && !a->found.has_syslog;
}

void why_answer_verdict(const json_t *job, struct buf *out)
{
    const json_t *verdict = json_object_get(job, "verdict");
    json_t *first = xcheck(json_pack("[O]", json_object_get(verdict, "text")));

    add_lines(first, "", out);
    add_lines(json_object_get(verdict, "checks"), "  check of its request: ", out);
    add_lines(json_object_get(verdict, "unasked"), "  could not ask ", out);
    json_decref(first);
}

static json_t *lines_json(const struct syslog_counts *c)
{
    json_t *lines = xcheck(json_object());

    json_put_count(lines, "used", c->used);
    json_put_count(lines, "claimed", c->claimed);
    json_put_count(lines, "early", c->early);
    json_put_count(lines, "foreign", c->foreign);
    json_put_count(lines, "damaged", c->damaged);
    return lines;
}

json_t *why_answer_json(const struct why_answer *a)
{
    const struct eventlog_history *h = &a->found.history;
    json_t *out = xcheck(json_object());
    json_t *jobs = xcheck(json_array());

    for (size_t i = 0; i < json_array_size(a->jobs); i++) {
        json_t *job = i < h->count ? job_report_json(&h->jobs[i]) : json_pack("{s:[]}", "events");

        json_object_update(job, json_array_get(a->jobs, i));
        json_array_append_new(jobs, job);
    }
    json_put_count(out, "version", WHY_JSON_VERSION);
    json_object_update(out, a->tally);
    json_object_set(out, "pattern", a->pattern);
    json_object_set_new(out, "jobs", jobs);
    for (size_t i = 0; i < json_array_size(a->found.farms); i++)
        journal_report_drop_timelines(json_array_get(a->found.farms, i));
    if (json_array_size(a->found.farms))
        json_object_set(out, "farms", a->found.farms);
    if (a->found.has_syslog) {
        json_object_set(out, "rates", a->rates);
        json_object_set_new(out, "lines", lines_json(&a->found.lines));
    }
    return out;
}
