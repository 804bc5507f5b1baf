#include <errno.h>
#include <string.h>

#include "cmd/verbs.h"
#include "cmd/why/page.h"
#include "diagnose/job_report.h"
#include "diagnose/journal_report.h"
#include "diagnose/log_finder.h"
#include "diagnose/tally.h"
#include "lib/job/statedir.h"
#include "lib/util/option.h"

enum {
    WHY_JSON_VERSION = 1,
    ROWS_SHOWN = 20
};

struct why_options {
    bool json;
    const char *html;
    char **names;
};

static const struct option_row rows[] = {
    OPTION("json", 0, NULL, option_flag, offsetof(struct why_options, json),
           "print everything as JSON"),
    OPTION("html", 0, "FILE", option_text, offsetof(struct why_options, html),
           "write one page, with a timeline for each host and a plot of a farm's slots"),
};

static int take_names(void *target, const struct option_operands *operands, struct error *err)
{
    struct why_options *o = target;
    const char *suffix = o->html ? strrchr(o->html, '.') : NULL;

    o->names = operands->words;
    if (o->html && o->json)
        return error_set(err, "it takes --json or --html, not both");
    /* As in "why --html *.qtlog", where the page's name was forgotten. */
    if ((suffix && !strcmp(suffix, LOG_SUFFIX)) || (o->html && journal_report_is_journal(o->html)))
        return error_set(err, "--html needs a name for the page, and %s is a log's", o->html);
    return 0;
}

static const struct option_table options = {
    .usage =
        "Usage: qtether why [--json | --html FILE] [JOB | LOG | DIRECTORY | JOURNAL]...\n\n"
        "Tells what went wrong in a job, also after it has ended. Over several jobs it counts the\n"
        "trouble by cause, host and pair of hosts. With no argument it reads all your logs. Of a\n"
        "farm's journal it tells what has run, and how busy the slots were.\n",
    .examples = "  qtether why 4217\n"
                "  qtether why --html week.html /home/*/.local/state/qtether\n",
    OPTION_ROWS(rows),
    .finish = take_names,
};

static void print_job_report(const struct job_report *s)
{
    struct buf text = {0};
    struct table events;

    job_report_summary(s, &text);
    print_line("%s", buf_str(&text));
    putchar('\n');
    buf_free(&text);
    job_report_table(s, &events);
    table_print(&events);
    job_report_reports(s, &text);
    if (text.len)
        printf("\n%s", buf_str(&text));
    buf_free(&text);
}

static void print_tally(const struct eventlog_history *h, const json_t *tally)
{
    size_t failed = 0;
    size_t retried = 0;

    for (size_t i = 0; i < h->count; i++) {
        failed += h->jobs[i].failures > 0;
        retried += !h->jobs[i].failures && h->jobs[i].retries;
    }
    printf("%zu jobs: %zu with failures, %zu with retries only\n", h->count, failed, retried);
    for (enum tally_by by = 0; by < TALLY_WAYS && failed + retried; by++) {
        struct table t;
        size_t more = tally_table(tally, by, ROWS_SHOWN, &t);

        printf("\n%s:\n", tally_title(by));
        table_print(&t);
        if (more)
            printf("... and %zu more, which --json and --html give\n", more);
    }
}

static void print_text(const struct eventlog_history *h, const json_t *tally, const json_t *farms)
{
    for (size_t i = 0; i < json_array_size(farms); i++) {
        journal_report_print(json_array_get(farms, i));
        if (h->count || i + 1 < json_array_size(farms))
            putchar('\n');
    }
    if (!h->count && json_array_size(farms))
        return;
    if (h->count == 1)
        print_job_report(h->jobs);
    else
        print_tally(h, tally);
    if (*tally_pattern(tally)) {
        putchar('\n');
        print_line("%s", tally_pattern(tally));
    }
}

static void print_json(const struct eventlog_history *h, json_t *tally, json_t *farms)
{
    json_t *out = xcheck(json_object());
    json_t *jobs = xcheck(json_array());

    for (size_t i = 0; i < h->count; i++)
        json_array_append_new(jobs, job_report_json(&h->jobs[i]));
    json_put_count(out, "version", WHY_JSON_VERSION);
    json_object_update(out, tally);
    json_object_set_new(out, "jobs", jobs);
    if (json_array_size(farms))
        json_object_set(out, "farms", farms);
    json_print(out);
    json_decref(out);
}

static bool write_page(const struct eventlog_history *h, const json_t *tally, const json_t *farms,
                       const char *path)
{
    struct buf page = {0};
    struct error err;

    page_write(h, tally, farms, &page);
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(page.data, 1, page.len, file) == page.len;

    if ((file && fclose(file) != 0) || !written) {
        error_sys(&err, errno, "write %s", path);
        error_print(&err);
        written = false;
    }
    buf_free(&page);
    return written;
}

static int tell(char *const *names, bool json, const char *html)
{
    struct eventlog_history h = {0};
    json_t *farms = xcheck(json_array());
    bool well = log_finder_read(names, &h, farms);

    if (!well && !h.count && !json_array_size(farms)) {
        json_decref(farms);
        return EXIT_QTETHER;
    }
    json_t *tally = tally_create(&h);

    if (html)
        well &= write_page(&h, tally, farms, html);
    else if (json)
        print_json(&h, tally, farms);
    else
        print_text(&h, tally, farms);
    json_decref(farms);
    json_decref(tally);
    eventlog_history_free(&h);
    return finish_output(well ? 0 : EXIT_QTETHER);
}

int why_main(char **argv)
{
    struct why_options o = {0};
    struct error err;
    int parsed = option_parse(&options, argv, &o, &err);

    return parsed ? option_explain(&options, *argv, parsed, &err) : tell(o.names, o.json, o.html);
}
