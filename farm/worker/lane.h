/* The inside of lanes.h: lanes.c has the queue and the farm messages, lane.c is the thread that
 * sees one task after another to its end, and overseer.c looks at those that run. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "farm/worker/lanes.h"
#include "farm/worker/orphans.h"
#include "farm/worker/process.h"
#include "farm/worker/syncer.h"

struct queued {
    STAILQ_ENTRY(queued) entry;
    qt_run run;
    uint64_t since;
};

/* All but the task's process is guarded by the lock. Times are by lanes_now(). */
struct attempt {
    struct queued *task; /* NULL while the lane is idle */
    struct process process;
    bool reaped;
    bool over; /* nothing of it runs, and only its result is to come */
    uint64_t began, began_ms;
    uint64_t held_ms; /* for which its output has waited for room ... */
    bool held;        /* ... not counting a present wait */
    uint64_t exited_at;
    bool told; /* what it waits for since then */

    qt_ending ending;
    bool asked; /* to end, by SIGTERM */
    uint64_t kill_at, look_at;
};

struct lane {
    LIST_ENTRY(lane) entry;
    struct lanes *all;
    pthread_t thread;
    _Atomic pid_t thread_id;
    struct attempt attempt;
    bool abandoned; /* it is stuck on a file, and its task was answered for */
};

struct lanes {
    const qt_brief *brief;
    const char *host;
    struct shell shell;
    uint64_t (*clock)(void);
    int wake_fd;
    struct orphans *orphans;
    struct syncer *syncer; /* once a task's files must reach the disk */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t work, room;
    LIST_HEAD(, lane) lanes;
    unsigned count, threads, running, syncing, abandoned;
    unsigned failures; /* in a row */
    STAILQ_HEAD(, queued) queue;
    unsigned queued, low_water;
    struct buf out;
    uint64_t due, read_at, skipped;
    bool blocked, unheard, closing;
};

/* All but the last two are called under the lock. */

/* It leaves out a suspension, whichever thread is the first to run after it. */
uint64_t lanes_now(struct lanes *l);

void lanes_put(struct lanes *l, qt_errand errand, bool urgent);
void lanes_put_result(struct lanes *l, const qt_result *result);
struct queued *lanes_dequeue(struct lanes *l);

/* FAULT may be NULL. */
void lanes_return_queued(struct lanes *l, const struct report *fault);
void queued_free(struct queued *q);

struct lineage attempt_lineage(const struct attempt *a);

/* Starts to end a task that is not over yet. */
void overseer_end(struct attempt *a, qt_ending why, uint64_t now);

/* Enforces time limits, sees endings through, and names what a task has long waited for; with
 * ASKED, also what it has not waited for long. */
void overseer_tend(struct lanes *l, bool asked);

/* A lane's thread. */
void *lane_serve(void *arg);

/* For syncer_new(), with the lanes as its argument. */
void lane_synced(void *arg, struct unsynced *u, const struct error *err);
