/* Hands lines of text to a function that may hang, such as a write to NFS, on a thread of its own.
 * The calls here are for one thread, and only async_writer_finish() waits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/util/buf.h"

struct async_writer;

struct async_writer_ops {
    /* Takes what was posted since its last call, in order. */
    void (*deliver)(void *arg, struct buf *text);

    /* Optional: the last call, after every delivery. It may come after async_writer_finish() has
     * returned, so ARG must not point into its caller. */
    void (*finish)(void *arg);
};

/* Returns NULL, and makes no call, if no thread can be started. */
struct async_writer *async_writer_start(const struct async_writer_ops *ops, void *arg);

/* Returns false, and drops TEXT, if C is NULL or more than LIMIT bytes would then be waiting. */
bool async_writer_post(struct async_writer *c, const char *text, size_t limit);

/* Waits for the thread until DEADLINE_MS on clock_ms(), then leaves it to itself. Accepts NULL. */
void async_writer_finish(struct async_writer *c, uint64_t deadline_ms);
