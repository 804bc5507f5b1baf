#include "lib/util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lib/util/text.h"

PRINTF_LIKE(3, 0)
static void compose(struct error *err, const char *tail, const char *fmt, va_list ap)
{
    char head[sizeof err->text];
    char rest[sizeof err->text]; /* TAIL may be the text itself */

    vsnprintf(head, sizeof head, fmt, ap);
    snprintf(rest, sizeof rest, "%s", tail);
    snprintf(err->text, sizeof err->text, "%s%s%s", head, *rest ? ": " : "", rest);
}

int error_set(struct error *err, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    compose(err, "", fmt, ap);
    va_end(ap);
    err->errnum = 0;
    return -1;
}

int error_sys(struct error *err, int errnum, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    compose(err, strerror(errnum), fmt, ap);
    va_end(ap);
    err->errnum = errnum;
    return -1;
}

int error_prefix(struct error *err, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    compose(err, err->text, fmt, ap);
    va_end(ap);
    return -1;
}

void error_print(const struct error *err)
{
    struct error shown = *err;

    text_make_printable(shown.text, strlen(shown.text));
    fprintf(stderr, "qtether: %s\n", shown.text);
}
