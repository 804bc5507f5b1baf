#include "lib/job/report.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

#define STEP_LABEL "step:"
#define TASK_LABEL "task:"
#define FIELD_START "  %-8s"

void report_init(struct report *r, enum cause cause, const char *host, const char *observed, ...)
{
    struct report fresh = {.cause = cause}; /* the arguments may point into R */
    va_list ap;

    REPORT_SET(fresh.host, "%s", host);
    va_start(ap, observed);
    vsnprintf(fresh.observed, sizeof fresh.observed, observed, ap);
    va_end(ap);
    *r = fresh;
}

void report_sys(struct report *r, enum cause cause, const char *host, int errnum,
                const char *observed, ...)
{
    char what[sizeof r->observed];
    va_list ap;

    va_start(ap, observed);
    vsnprintf(what, sizeof what, observed, ap);
    va_end(ap);
    report_init(r, cause, host, "%.950s: %s", what, strerror(errnum));
    r->errnum = errnum;
}

const char *task_fate_name(enum task_fate fate)
{
    return fate == TASK_NOT_STARTED ? "not started" : fate == TASK_STARTED ? "started" : "unknown";
}

static void end_line(struct buf *out, size_t start)
{
    text_make_printable(out->data + start, out->len - start);
    buf_add(out, "\n", 1);
}

static void add_field(struct buf *out, const char *label, const char *text)
{
    size_t start = out->len;

    if (!*text)
        return;
    buf_printf(out, FIELD_START "%s", label, text);
    end_line(out, start);
}

static void add_step(struct buf *out, const struct report *r)
{
    struct buf step = {0};

    buf_printf(&step, "%s", r->step);
    if (*r->from)
        buf_printf(&step, "%sfrom %s", step.len ? ", " : "", r->from);
    if (*r->from && *r->from_address)
        buf_printf(&step, " (%s)", r->from_address);
    if (r->attempts)
        buf_printf(&step, "%s%u attempt%s in %u s", step.len ? "; " : "", r->attempts,
                   r->attempts == 1 ? "" : "s", (r->elapsed_ms + 500) / 1000);
    add_field(out, STEP_LABEL, buf_str(&step));
    buf_free(&step);
}

void report_format_line(const struct report *r, struct buf *out)
{
    size_t start = out->len;

    buf_printf(out, "qtether: %s: %s: %s", r->host, cause_name(r->cause), r->observed);
    end_line(out, start);
}

void report_format(const struct report *r, struct buf *out)
{
    report_format_line(r, out);
    add_step(out, r);
    add_field(out, TASK_LABEL, task_fate_name(r->task));
    add_field(out, "likely:", r->likely);
    add_field(out, "check:", r->check);
}

/* The line of TEXT that has LABEL and begins with VALUE, from the newline before it. */
static const char *find_field(const char *text, const char *label, const char *value)
{
    char wanted[64];

    snprintf(wanted, sizeof wanted, "\n" FIELD_START "%s", label, value);
    return strstr(text, wanted);
}

bool report_parse(const char *text, const char *host, struct report *r)
{
    const char *step = find_field(text, STEP_LABEL, "");
    const char *line = step ? memrchr(text, '\n', (size_t)(step - text)) : NULL;
    char code[32];
    int start = 0;

    line = line ? line + 1 : text;
    if (!step || sscanf(line, "qtether: %*[^:\n]: %31[a-z-]:%n", code, &start) != 1 || !start ||
        line[start++] != ' ')
        return false;
    report_init(r, cause_from_name(code), host, "%.*s", (int)strcspn(line + start, "\n"),
                line + start);
    if (!find_field(step, TASK_LABEL, task_fate_name(TASK_NOT_STARTED)))
        r->task = TASK_UNKNOWN;
    return true;
}

static void print(const struct report *r, void (*format)(const struct report *, struct buf *))
{
    struct buf out = {0};

    format(r, &out);
    io_write_all(STDERR_FILENO, out.data, out.len);
    buf_free(&out);
}

void report_print_line(const struct report *r)
{
    print(r, report_format_line);
}

void report_print(const struct report *r)
{
    print(r, report_format);
}
