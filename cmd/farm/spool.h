/* The output of running tasks, held until each has ended: in memory while it is small, and else in
 * one file in TMPDIR. The calls block. A zeroed spool is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

struct spool {
    void *by_task;
    size_t in_memory;
    int fd;
    bool has_file;
    off_t end, in_file;
};

/* STREAM is 1 or 2. After a failure, the task's output has a hole. */
int spool_add(struct spool *s, uint64_t task, unsigned stream, const char *data, size_t len,
              struct error *err);

/* Gives WRITE all of the task's stdout and then all of its stderr, and forgets them. WRITE may be
 * NULL. Stops at the first call that does not return 0. */
int spool_take(struct spool *s, uint64_t task,
               int (*write)(void *arg, unsigned stream, const char *data, size_t len), void *arg,
               struct error *err);

void spool_free(struct spool *s);
