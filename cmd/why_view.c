#include "cmd/why_view.h"

#include <string.h>

#include "cmd/status_view.h"
#include "cmd/why/farm_view.h"
#include "cmd/why/rates_view.h"
#include "diagnose/job_report.h"
#include "diagnose/job_verdict.h"
#include "diagnose/tally.h"

enum {
    ROWS_SHOWN = 20
};

/* Empties TEXT. */
static void print_part(const char *before, struct buf *text)
{
    if (text->len)
        printf("%s%s", before, buf_str(text));
    buf_free(text);
}

static void print_table(const char *title, struct table *t, size_t more)
{
    if (t->cells.count > t->columns)
        printf("\n%s:\n", title);
    table_print(t);
    if (more)
        printf("... and %zu more, which --json and --html give\n", more);
}

static void print_hosts_story(const struct job_report *s)
{
    struct buf text = {0};
    struct table events;

    job_report_summary(s, &text);
    putchar('\n');
    print_line("%s", buf_str(&text));
    putchar('\n');
    buf_free(&text);
    job_report_table(s, &events);
    table_print(&events);
    job_report_reports(s, &text);
    print_part("\n", &text);
}

/* LOG may be NULL. */
static void print_job(const json_t *job, const struct job_report *log)
{
    const json_t *verdict = json_object_get(job, "verdict");
    struct buf text = {0};

    why_answer_verdict(job, &text);
    print_part("", &text);
    if (log)
        job_verdict_failed_work(log, &text);
    print_part("\n", &text);
    if (json_object_get(verdict, "now")) {
        putchar('\n');
        status_view_print(json_object_get(verdict, "now"));
    }
    if (log && (log->failures || log->retries || log->runs > 1 || log->dropped ||
                !strcmp(json_get_text(verdict, "kind"), verdict_name(VERDICT_UNKNOWN))))
        print_hosts_story(log);
}

/* The latest, of many. */
static void print_verdicts(const json_t *jobs)
{
    size_t count = json_array_size(jobs);
    struct buf text = {0};

    for (size_t i = count - MIN(count, ROWS_SHOWN); i < count; i++)
        why_answer_verdict(json_array_get(jobs, i), &text);
    print_part("\n", &text);
    if (count > ROWS_SHOWN)
        printf("... and %zu before those, which --json and --html give\n", count - ROWS_SHOWN);
}

static void print_tally(const struct why_answer *a)
{
    const struct eventlog_history *h = &a->found.history;
    size_t failed = 0;
    size_t retried = 0;
    struct table t;

    for (size_t i = 0; i < json_array_size(a->jobs); i++) {
        const json_t *verdict = json_object_get(json_array_get(a->jobs, i), "verdict");
        bool has_failed = (i < h->count && h->jobs[i].failures) ||
                          verdict_is_failure(verdict_from_name(json_get_text(verdict, "kind")));

        failed += has_failed;
        retried += !has_failed && i < h->count && h->jobs[i].retries;
    }
    printf("%zu jobs: %zu with failures, %zu with retries only\n", json_array_size(a->jobs), failed,
           retried);
    print_verdicts(a->jobs);
    for (enum tally_by by = 0; by < TALLY_WAYS; by++)
        print_table(tally_title(by), &t, tally_table(a->tally, by, ROWS_SHOWN, &t));
}

static void print_rates(const struct why_answer *a)
{
    struct buf text = {0};
    struct table t;

    rates_view_summary(a, &text);
    print_part("", &text);
    for (enum rates_by by = 0; by < RATES_WAYS; by++)
        print_table(rates_view_title(by), &t, rates_view_table(a->rates, by, ROWS_SHOWN, &t));
}

void why_view_print(const struct why_answer *a)
{
    const struct found_logs *f = &a->found;
    bool has_more = json_array_size(a->jobs) || f->has_syslog;

    for (size_t i = 0; i < json_array_size(f->farms); i++) {
        farm_view_print(json_array_get(f->farms, i));
        if (has_more || i + 1 < json_array_size(f->farms))
            putchar('\n');
    }
    if (!has_more && json_array_size(f->farms))
        return;
    if (f->has_syslog)
        print_rates(a);
    else if (json_array_size(a->jobs) == 1)
        print_job(json_array_get(a->jobs, 0), f->history.count ? f->history.jobs : NULL);
    else
        print_tally(a);
    if (*json_get_text(a->pattern, "text")) {
        putchar('\n');
        print_line("%s", json_get_text(a->pattern, "text"));
    }
}
