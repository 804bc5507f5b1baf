#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/verbs.h"
#include "cmd/why/metrics.h"
#include "cmd/why/page.h"
#include "cmd/why_view.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "lib/util/units.h"

struct why_options {
    bool json, metrics;
    const char *html, *metrics_file;
    int64_t since_ms;
    char **names;
};

static int read_since(const struct option_use *use, void *field, struct error *err)
{
    const char *rest = calendar_parse(use->text, field);
    uint64_t ago;

    if (rest && !*rest)
        return 0;
    if (!duration_parse(use->text, &ago) || !strpbrk(use->text, "smhd"))
        return error_set(err,
                         "%s takes a length of time such as 7d or 12h, or a date such as "
                         "2026-03-02 or '2026-03-02 09:15', and not '%s'",
                         use->spelling, use->text);
    *(int64_t *)field = (int64_t)(clock_calendar_ms() - MIN(ago, clock_calendar_ms()));
    return 0;
}

static const struct option_row rows[] = {
    OPTION("since", 0, "TIME", read_since, offsetof(struct why_options, since_ms),
           "leave out jobs that ended before a date, or more than so long ago"),
    OPTION("json", 0, NULL, option_flag, offsetof(struct why_options, json),
           "print everything as JSON"),
    OPTION("html", 0, "FILE", option_text, offsetof(struct why_options, html),
           "write one page, with timelines, a heat map of the hosts and plots of a farm's tasks"),
    OPTION(
        "metrics", 0, NULL, option_flag, offsetof(struct why_options, metrics),
        "print the rates for Prometheus, or write them to the first argument if that is FILE.prom"),
};

static int take_names(void *target, const struct option_operands *operands, struct error *err)
{
    struct why_options *o = target;

    o->names = operands->words;
    if (!!o->html + o->json + o->metrics > 1)
        return error_set(err, "it takes one of --json, --html and --metrics");
    if (o->metrics && *o->names && text_ends_with(*o->names, ".prom"))
        o->metrics_file = *o->names++;
    /* As in "why --html *.qtlog", where the page's name was forgotten. */
    if (o->html && log_finder_is_input(o->html))
        return error_set(err, "--html needs a name for the page, and %s is a log's", o->html);
    return 0;
}

static const struct option_table options = {
    .usage = "Usage: qtether why [--since TIME] [--json | --html FILE | --metrics [FILE.prom]]\n"
             "                   [JOB | LOG | DIRECTORY | JOURNAL | SYSLOG | -]...\n\n"
             "Tells how a job ended, why it waits, or what it hangs on. Over several jobs it "
             "counts the\n"
             "trouble by cause and host; with no argument, over all your jobs that had any. From "
             "syslog's\n"
             "files or journalctl -o json it gives the whole site's rates. Of a farm's journal it "
             "tells\n"
             "what has run and failed, what the tasks used, and which of them held up the end.\n",
    .examples = "  qtether why 4217\n"
                "  journalctl -t qtether -o json | qtether why --since 7d --html week.html -\n",
    OPTION_ROWS(rows),
    .finish = take_names,
};

/* Closes FD. */
static int fill(int fd, const struct buf *text)
{
    bool whole = fd >= 0 && io_write_all(fd, text->data, text->len) == 0;
    int errnum = errno;

    if (fd >= 0 && close(fd) < 0)
        return errno;
    return whole ? 0 : errnum;
}

/* The collector may read it at any moment, and passes over other suffixes. */
static int replace(const char *path, const struct buf *text)
{
    char *draft = xasprintf("%s.%d", path, (int)getpid());
    int errnum = fill(open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), text);

    if (!errnum && rename(draft, path) < 0)
        errnum = errno;
    if (errnum)
        unlink(draft);
    free(draft);
    return errnum;
}

static bool show(const struct why_answer *a, const struct why_options *o)
{
    struct buf text = {0};
    struct error err;
    int errnum = 0;

    if (o->html) {
        page_write(a, &text);
        errnum = fill(open(o->html, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), &text);
    } else if (o->metrics) {
        metrics_write(a, &text);
        if (o->metrics_file)
            errnum = replace(o->metrics_file, &text);
        else
            fputs(buf_str(&text), stdout);
    } else if (o->json) {
        json_t *all = why_answer_json(a);

        json_print(all);
        json_decref(all);
    } else {
        why_view_print(a);
    }
    if (errnum) {
        error_sys(&err, errnum, "write %s", o->html ? o->html : o->metrics_file);
        error_print(&err);
    }
    buf_free(&text);
    return !errnum;
}

int why_main(char **argv)
{
    struct why_options o = {0};
    struct error err;
    int parsed = option_parse(&options, argv, &o, &err);

    if (parsed)
        return option_explain(&options, *argv, parsed, &err);

    /* Root gives up its rights to look into a job, and could then do nothing else. */
    bool is_all = !o.html && !o.metrics_file && *o.names && !o.names[1];
    struct why_answer a = {.found.since_ms = o.since_ms, .looks_into_jobs = geteuid() || is_all};
    bool well = why_answer_find(&a, o.names);
    if (well || !why_answer_is_empty(&a))
        well &= show(&a, &o);
    why_answer_free(&a);
    return finish_output(well ? 0 : EXIT_QTETHER);
}
