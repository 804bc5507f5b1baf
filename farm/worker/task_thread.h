/* The inside of task_pool.h: task_pool.c has the queue and the farm messages, task_thread.c sees
 * one task after another to its end, task_monitor.c looks at those that run, and task_memory.c at
 * their memory. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "farm/worker/syncer.h"
#include "farm/worker/task_pool.h"
#include "farm/worker/task_process.h"
#include "lib/job/child_report.h"
#include "lib/util/descendants.h"
#include "lib/util/memory_limit.h"
#include "lib/util/task_life.h"

struct queued_task {
    STAILQ_ENTRY(queued_task) entry;
    qt_run run;
    uint64_t since;
};

struct task_queue {
    STAILQ_HEAD(, queued_task) tasks;
    unsigned count;
};

/* All but the task's process is guarded by the lock. Times are by task_pool_now(). */
struct task_attempt {
    struct queued_task *task; /* NULL while the thread is idle */
    struct task_process process;
    struct task_life life;
    struct spawn_end end;
    uint64_t began, began_ms;
    unsigned orphans_killed;  /* when it began */
    bool has_work;            /* until the task's thread has seen that it has left none */
    bool told;                /* what it waits for */
    struct memory_use memory; /* its limit may be 0, for none */
    size_t place_in_look;     /* at that, from 1; 0 if it began later */
    bool was_too_large;       /* and so we ended it */
};

struct task_thread {
    LIST_ENTRY(task_thread) entry;
    struct task_pool *pool;
    pthread_t handle;
    _Atomic pid_t id;
    struct task_attempt attempt;
    bool abandoned; /* it is stuck on a file, and its task was answered for */
};

struct memory_watcher {
    pthread_t handle;
    pthread_cond_t wanted;
    bool exists, is_idle;
};

struct task_pool {
    const qt_brief *brief;
    const char *host;
    const char *const *cpu_limit_names;
    struct task_shell shell;
    bool has_chosen_threads;
    struct task_cores cores;
    uint64_t (*clock)(void);
    int wake_fd;
    struct syncer *syncer; /* once a task's files must reach the disk */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t work, room;
    LIST_HEAD(, task_thread) threads;
    unsigned count, thread_count, running, syncing, abandoned;
    unsigned running_placed; /* they are among RUNNING, and outside COUNT */
    struct buf slots;        /* a byte for each number, 1 while a task has it */
    unsigned failures;       /* in a row */
    unsigned orphans_killed; /* by SIGKILL or SIGTERM */
    struct task_queue queue;
    struct task_queue placed; /* each has a thread on its way */
    unsigned low_water;
    struct oom_watch oom;
    struct memory_watcher watcher;
    struct proc_table *processes; /* NULL, or of this turn of the main thread */
    struct buf out;
    uint64_t due, read_at, skipped;
    bool blocked, discards, closing;
};

/* All but the last three are called under the lock. */

/* It leaves out a suspension, whichever thread is the first to run after it. */
uint64_t task_pool_now(struct task_pool *pool);

void task_pool_put(struct task_pool *pool, qt_farm_content content, bool urgent);
void task_pool_put_result(struct task_pool *pool, const qt_run *run, const qt_result *result);

/* The next task that may start, or NULL. */
struct queued_task *task_pool_dequeue(struct task_pool *pool);

/* RUN counts as running between these two. The first returns its slot number. */
unsigned task_pool_enter(struct task_pool *pool, const qt_run *run);
void task_pool_leave(struct task_pool *pool, const qt_run *run, unsigned slot);

/* Reaps the calling thread's children. The main thread's are the tasks' orphans. */
void task_pool_reap_orphans(struct task_pool *pool);

/* Those that wait for their turn. FAULT may be NULL. */
void task_pool_return_queued(struct task_pool *pool, const struct report *fault);
void queued_task_free(struct queued_task *q);

struct lineage attempt_lineage(const struct task_attempt *a);
qt_ending attempt_ending(const struct task_attempt *a);

/* With a task_thread as their argument. Only the main thread signals or names processes. */
extern const struct task_life_ops task_monitor_life_ops;

/* Enforces time limits, sees endings through, and names what a task has long waited for; with
 * ASKED, also what it has not waited for long. */
void task_monitor_tend(struct task_pool *pool, bool asked);

/* 0 for none. A step's is for the agents to apply to its ranks. */
uint64_t task_memory_limit(const qt_run *run);

/* For a RUN that has come, which may need a thread to watch it. Returns 0 or an errno. */
int task_memory_prepare(struct task_pool *pool, const qt_run *run);

/* RUN begins. */
void task_memory_notice(struct task_pool *pool, const qt_run *run);

/* Once the pool is closing. Returns false if the thread is stuck. */
bool task_memory_finish(struct task_pool *pool);

/* What each of the pool's threads runs. */
void *task_thread_serve(void *arg);

/* For syncer_new(), with the pool as its argument. */
void task_pool_synced(void *arg, struct unsynced *u, const struct error *err);
