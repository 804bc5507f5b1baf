/* A growing run of bytes, added at the back and dropped from the front. A zeroed buf is empty.
 * Any call that adds may move DATA. The owner bounds it. */
#pragma once

#include <stddef.h>

#include "lib/util/mem.h"

struct buf {
    char *data;
    size_t len;
    char *store; /* private */
    size_t size; /* private */
};

/* Someone else's bytes, for a reader that takes from a buf. Only buf_drop() may be used on it. */
static inline struct buf buf_borrow(char *data, size_t len)
{
    return (struct buf){.data = data, .len = len};
}

/* Room for N more bytes at DATA + LEN. Add to LEN what was put there. */
NEVER_NULL char *buf_reserve(struct buf *b, size_t n);

void buf_add(struct buf *b, const void *data, size_t n);
void buf_add_word(struct buf *b, const char *word); /* with its NUL */
void buf_printf(struct buf *b, const char *fmt, ...) PRINTF_LIKE(2, 3);
void buf_drop(struct buf *b, size_t n);

/* DATA as a C string. The NUL is not counted in LEN. */
NEVER_NULL char *buf_str(struct buf *b);

/* Gives back the memory of a buffer that is empty. */
void buf_trim(struct buf *b);

/* Leaves B empty and usable. */
void buf_free(struct buf *b);
