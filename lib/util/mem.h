/* Allocation that cannot fail. Input is bounded before it is allocated, so running out of memory
 * is the host's fault: the process says so and exits 125, and an agent's keeper reports it. */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))
#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *p, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *s);
NEVER_NULL char *xstrndup(const char *s, size_t len);
NEVER_NULL char *xasprintf(const char *fmt, ...) PRINTF_LIKE(1, 2);

/* Returns P, which came from a library's allocator, unless it is NULL. */
NEVER_NULL void *xcheck(void *p);
