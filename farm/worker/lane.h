/* The inside of lanes.h: lanes.c has the queue and the farm messages, lane.c is the thread that
 * sees one task after another to its end, and overseer.c looks at those that run. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "farm/worker/lanes.h"
#include "farm/worker/process.h"
#include "farm/worker/syncer.h"
#include "lib/job/child_report.h"
#include "lib/util/descendants.h"
#include "lib/util/task_life.h"

struct queued {
    STAILQ_ENTRY(queued) entry;
    qt_run run;
    uint64_t since;
};

/* All but the task's process is guarded by the lock. Times are by lanes_now(). */
struct lane_task {
    struct queued *task; /* NULL while the lane is idle */
    struct process process;
    struct task_life life;
    uint64_t began, began_ms;
    unsigned orphans_killed; /* when it began */
    bool has_work;           /* until the lane's thread has seen that it has left none */
    bool told;               /* what it waits for */
};

struct lane {
    LIST_ENTRY(lane) entry;
    struct lanes *all;
    pthread_t thread;
    _Atomic pid_t thread_id;
    struct lane_task attempt;
    bool abandoned; /* it is stuck on a file, and its task was answered for */
};

struct lanes {
    const qt_brief *brief;
    const char *host;
    struct shell shell;
    uint64_t (*clock)(void);
    int wake_fd;
    struct syncer *syncer; /* once a task's files must reach the disk */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t work, room;
    LIST_HEAD(, lane) lanes;
    unsigned count, threads, running, syncing, abandoned;
    unsigned failures;       /* in a row */
    unsigned orphans_killed; /* by SIGKILL or SIGTERM */
    STAILQ_HEAD(, queued) queue;
    unsigned queued, low_water;
    struct oom_watch oom;
    struct proc_table *processes; /* NULL, or of this turn of the main thread */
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

/* Reaps the calling thread's children. The main thread's are the tasks' orphans. */
void lanes_reap_orphans(struct lanes *l);

/* FAULT may be NULL. */
void lanes_return_queued(struct lanes *l, const struct report *fault);
void queued_free(struct queued *q);

struct lineage attempt_lineage(const struct lane_task *a);
qt_ending attempt_ending(const struct lane_task *a);

/* With a lane as their argument. Those that signal or name processes run on the main thread. */
extern const struct task_life_ops overseer_life_ops;

/* Enforces time limits, sees endings through, and names what a task has long waited for; with
 * ASKED, also what it has not waited for long. */
void overseer_tend(struct lanes *l, bool asked);

/* A lane's thread. */
void *lane_serve(void *arg);

/* For syncer_new(), with the lanes as its argument. */
void lane_synced(void *arg, struct unsynced *u, const struct error *err);
