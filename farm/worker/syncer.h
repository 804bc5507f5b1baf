/* Forces the files of tasks that have ended to the disk, in groups and on a thread of its own, so
 * that the threads that ran them can go on meanwhile. */
#pragma once

#include <sys/queue.h>

#include "farm/worker/outfile.h"
#include "lib/wire/farm.h"

struct syncer;

struct unsynced {
    STAILQ_ENTRY(unsynced) entry; /* private */
    struct outfile files[2];
    qt_result result;
    void *task;
};

/* SYNCED gets each in turn, with its files closed, and frees it. ERR is NULL unless that failed.
 * Returns NULL with errno if there is no thread to be had. */
struct syncer *syncer_new(void (*synced)(void *arg, struct unsynced *u, const struct error *err),
                          void *arg);

/* Waits for all that was added. Accepts NULL. */
void syncer_free(struct syncer *s);

/* Waits while too many files are open. */
void syncer_add(struct syncer *s, struct unsynced *u);

/* The task whose files are being forced, or 0; and the thread that does it. */
uint64_t syncer_task(const struct syncer *s, pid_t *thread);
