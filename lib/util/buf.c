#include "lib/util/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE_FIRST = 256,
    SIZE_SKEWED = 65536,
    PAGE = 4096,
    CACHE_LINE = 64
};

/* Large blocks all start at the same place in a page. On AMD Zen, the memcpy() of Debian 12 is
 * twenty times slower if the target lies just after the source within a page, as it would when a
 * record passes from one buffer to the next. So each starts at a place of its own. */
static char *start_of(const struct buf *b)
{
    if (b->size < SIZE_SKEWED)
        return b->store;
    return b->store + (uintptr_t)b->store / PAGE * 23 % 61 * CACHE_LINE;
}

char *buf_reserve(struct buf *b, size_t n)
{
    size_t offset = b->store ? (size_t)(b->data - b->store) : 0;
    size_t needed = b->len + n;

    if (b->store && offset + needed <= b->size)
        return b->data + b->len;
    /* Sliding down is paid for by the bytes dropped before it; otherwise the store doubles. */
    if (!b->store || offset < b->len || (size_t)(start_of(b) - b->store) + needed > b->size) {
        b->size = MAX(MAX(b->size * 2, needed), SIZE_FIRST);
        b->size += b->size < SIZE_SKEWED ? 0 : PAGE;
        b->store = xreallocarray(b->store, b->size, 1);
    }
    b->data = start_of(b);
    if (b->data != b->store + offset)
        memmove(b->data, b->store + offset, b->len);
    return b->data + b->len;
}

void buf_add(struct buf *b, const void *data, size_t n)
{
    if (!n)
        return;
    memcpy(buf_reserve(b, n), data, n);
    b->len += n;
}

void buf_add_word(struct buf *b, const char *word)
{
    buf_add(b, word, strlen(word) + 1);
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
    b->data = b->len ? b->data + n : start_of(b);
}

char *buf_str(struct buf *b)
{
    *buf_reserve(b, 1) = '\0';
    return b->data;
}

void buf_trim(struct buf *b)
{
    if (!b->len)
        buf_free(b);
}

void buf_free(struct buf *b)
{
    free(b->store);
    *b = (struct buf){0};
}
