#include "lib/util/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/error.h"

void *xcheck(void *p)
{
    if (!p) {
        fputs("qtether: out of memory\n", stderr);
        _exit(EXIT_QTETHER);
    }
    return p;
}

void *xcalloc(size_t count, size_t size)
{
    return xcheck(calloc(count ? count : 1, size));
}

void *xreallocarray(void *p, size_t count, size_t size)
{
    return xcheck(reallocarray(p, count ? count : 1, size));
}

char *xstrdup(const char *s)
{
    return xcheck(strdup(s));
}

char *xstrndup(const char *s, size_t len)
{
    return xcheck(strndup(s, len));
}

char *xasprintf(const char *fmt, ...)
{
    va_list ap;
    char *s;

    va_start(ap, fmt);
    int len = vasprintf(&s, fmt, ap);
    va_end(ap);
    return xcheck(len < 0 ? NULL : s);
}
