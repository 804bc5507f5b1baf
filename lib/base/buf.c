#include "lib/base/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE_FIRST = 256,
    SIZE_KEPT = 4096
};

char *buf_reserve(struct buf *b, size_t n)
{
    size_t dropped = b->store ? (size_t)(b->data - b->store) : 0;

    if (b->store && dropped + b->len + n <= b->size)
        return b->data + b->len;
    /* Sliding down is paid for by the bytes dropped before it; otherwise the store doubles. */
    if (!b->store || dropped < b->len || b->len + n > b->size) {
        b->size = MAX(MAX(b->size * 2, b->len + n), SIZE_FIRST);
        b->store = xreallocarray(b->store, b->size, 1);
    }
    if (dropped)
        memmove(b->store, b->store + dropped, b->len);
    b->data = b->store;
    return b->data + b->len;
}

void buf_add(struct buf *b, const void *data, size_t n)
{
    if (!n)
        return;
    memcpy(buf_reserve(b, n), data, n);
    b->len += n;
}

void buf_printf(struct buf *b, const char *fmt, ...)
{
    va_list ap;

    va_start(ap, fmt);
    int needed = vsnprintf(NULL, 0, fmt, ap);
    va_end(ap);

    size_t len = (size_t)MAX(needed, 0);
    va_start(ap, fmt);
    vsnprintf(buf_reserve(b, len + 1), len + 1, fmt, ap);
    va_end(ap);
    b->len += len;
}

void buf_drop(struct buf *b, size_t n)
{
    assert(n <= b->len);
    b->len -= n;
    b->data = b->len ? b->data + n : b->store;
}

char *buf_str(struct buf *b)
{
    *buf_reserve(b, 1) = '\0';
    return b->data;
}

void buf_trim(struct buf *b)
{
    if (!b->len && b->size > SIZE_KEPT)
        buf_free(b);
}

void buf_free(struct buf *b)
{
    free(b->store);
    *b = (struct buf){0};
}
