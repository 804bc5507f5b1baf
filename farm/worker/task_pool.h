/* A worker's tasks: a queue, and a thread for each task that may run at once. The calls here are
 * for the main thread, and none blocks.
 *
 * The farm sends tasks ahead only while they are very short. Their results then go up together,
 * which is what keeps the cost of the links small beside that of an exec. */
#pragma once

#include "lib/wire/wire.h"

struct task_pool;

struct worker_host {
    const char *name;
    unsigned count;          /* of the tasks without a placement that may run at once */
    unsigned slots_to_bind;  /* the job's there, or 0 if its CPUs are not its own */
    bool has_chosen_threads; /* the farm's user has set OMP_NUM_THREADS */
};

/* BRIEF and HOST's name must outlive the pool. Farm messages go to stdout, which is made
 * non-blocking. All signals must be blocked, and the main thread must start no child. CLOCK gives
 * monotonic milliseconds, to any thread. */
struct task_pool *task_pool_new(const struct worker_host *host, const qt_brief *brief,
                                uint64_t (*clock)(void));

/* Only once they are idle. It ends the process if a thread was left stuck on a file or in /proc. */
void task_pool_free(struct task_pool *pool);

/* Takes the task out of RUN. */
void task_pool_add(struct task_pool *pool, qt_run *run);

/* Returns the tasks that wait for their turn, which none with a placement does. */
void task_pool_recall(struct task_pool *pool);

/* Returns all that have not started, and ends the rest. With DISCARDS, nothing more is written. */
void task_pool_stop(struct task_pool *pool, bool discards);

/* The same for one task, if it is here. */
void task_pool_cancel(struct task_pool *pool, uint64_t id);

/* Sends CONTENT at once. */
void task_pool_send(struct task_pool *pool, qt_farm_content content);

/* Sends DOINGS. */
void task_pool_describe(struct task_pool *pool);

struct task_pool_needs {
    bool busy;    /* call task_pool_tend() again within TASK_POOL_TICK_MS */
    bool backlog; /* ... and when stdout is writable */
    int wake_fd;  /* ... and when this is readable */
};

enum {
    TASK_POOL_TICK_MS = 100
};

/* Enforces time limits, returns tasks that have waited too long, and writes what is due. */
struct task_pool_needs task_pool_tend(struct task_pool *pool);
