#include "lib/util/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/error.h"
#include "lib/util/text.h"

/* A longer cell pushes its own row out of line, and no other. */
enum {
    COLUMN_MAX = 48
};

void table_init(struct table *t, const char *headings)
{
    *t = (struct table){0};
    for (const char *p = headings;; p++) {
        size_t len = strcspn(p, "|");

        strv_addf(&t->cells, "%.*s", (int)len, p);
        p += len;
        if (!*p)
            break;
    }
    t->columns = t->cells.count;
}

void table_text(struct table *t, const char *text)
{
    strv_add(&t->cells, *text ? text : "-");
    text_make_printable(t->cells.v[t->cells.count - 1], strlen(text));
}

PRINTF_LIKE(1, 0) static char *format(const char *fmt, va_list ap)
{
    char *text;

    return xcheck(vasprintf(&text, fmt, ap) < 0 ? NULL : text);
}

void table_cell(struct table *t, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    char *text = format(fmt, ap);

    va_end(ap);
    table_text(t, text);
    free(text);
}

void table_count(struct table *t, uint64_t count)
{
    table_cell(t, "%" PRIu64, count);
}

void table_print(struct table *t)
{
    size_t *widths = xcalloc(t->columns, sizeof *widths);
    size_t cells = t->cells.count > t->columns ? t->cells.count : 0;

    for (size_t i = 0; i < cells; i++) {
        size_t len = strlen(t->cells.v[i]);

        if (len <= COLUMN_MAX)
            widths[i % t->columns] = MAX(widths[i % t->columns], len);
    }
    for (size_t i = 0; i < cells; i++) {
        if ((i + 1) % t->columns)
            printf("%-*s  ", (int)widths[i % t->columns], t->cells.v[i]);
        else
            puts(t->cells.v[i]);
    }
    free(widths);
    strv_free(&t->cells);
}

struct amount amount_of_us(uint64_t us)
{
    struct amount a;
    uint64_t s = us / 1000000;

    if (us < 1000000)
        snprintf(a.s, sizeof a.s, "%.*f ms", us && us < 10000 ? 2 : 0, (double)us / 1e3);
    else if (s < 120)
        snprintf(a.s, sizeof a.s, "%.1f s", (double)us / 1e6);
    else if (s < 3600)
        snprintf(a.s, sizeof a.s, "%" PRIu64 "m%02" PRIu64 "s", s / 60, s % 60);
    else
        snprintf(a.s, sizeof a.s, "%" PRIu64 "h%02" PRIu64 "m", s / 3600, s / 60 % 60);
    return a;
}

struct amount amount_of_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct amount a;
    double size = (double)bytes;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    snprintf(a.s, sizeof a.s, "%.*f %s", unit > 0, size, units[unit]);
    return a;
}

void print_line(const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    char *text = format(fmt, ap);

    va_end(ap);
    text_make_printable(text, strlen(text));
    puts(text);
    free(text);
}

int finish_output(int status)
{
    struct error err;

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    error_sys(&err, errno, "write the output");
    error_print(&err);
    return EXIT_QTETHER;
}
