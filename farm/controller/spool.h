/* The output of running tasks, held until each has ended: in memory up to a bound, and the rest in
 * TMPDIR. The calls block. A zeroed spool is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/hashmap.h"

enum {
    SPOOL_MEMORY_MAX = 16 << 20,
    SPOOL_TASK_BYTES = 512 /* about what each task costs on top of that */
};

struct spool {
    struct hashmap by_task;
    size_t in_memory;
    struct spool_file *file; /* the one that grows, or NULL */
};

/* STREAM is 1 or 2. Where there is no room, the task that holds the most loses all of its output,
 * also what is yet to come. That task is returned, with ERR, and otherwise 0. */
uint64_t spool_add(struct spool *s, uint64_t task, unsigned stream, const char *data, size_t len,
                   struct error *err);

enum spool_result {
    SPOOL_WHOLE,
    SPOOL_DROPPED,   /* as spool_add() has said */
    SPOOL_UNREADABLE /* as ERR says */
};

typedef int spool_writer(void *arg, unsigned stream, const char *data, size_t len);

/* Gives WRITE all of the task's stdout and then all of its stderr, and forgets them. WRITE may be
 * NULL. Stops at the first call that does not return 0. */
enum spool_result spool_take(struct spool *s, uint64_t task, spool_writer *write, void *arg,
                             struct error *err);

void spool_free(struct spool *s);
