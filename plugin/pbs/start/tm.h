/* PBS's task manager, through the library of the PBS that is installed. That library blocks
 * without a limit and is not for threads, so only qtether-tm loads it, and never an event loop.
 *
 * A call returns 0, or PBS's number for the error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/util/error.h"

enum {
    TM_ERROR_SISTER_SYSTEM = 15010, /* the other MoM could not set the task up */
    TM_ERROR_SYSTEM = 17000,        /* a MoM cannot be reached */
    TM_ERROR_NOT_CONNECTED = 17002,
    TM_ERROR_ENVIRONMENT = 17005,
    TM_ERROR_NOT_FOUND = 17006,

    TM_STATUS_NO_EXEC = 254, /* of a task whose program could not be run */
    TM_STATUS_SIGNAL = 256   /* plus the signal */
};

struct task_manager;

/* Loads the library. On failure ERR lists what was tried. It is never unloaded, and has
 * state of its own, so call this once and free() the result last. */
struct task_manager *tm_load(struct error *err);
const char *tm_library_path(const struct task_manager *tm);

/* Introduces this process to the MoM on its host. A second call starts afresh. */
int tm_connect(struct task_manager *tm);

/* Sets TEXT to the job's resources, as "SYSTEM:NAME=VALUE,...", from the MoM with this node id. */
int tm_resources(struct task_manager *tm, unsigned node_id, char *text, size_t size);

/* Starts ARGV on the host with this node id. It becomes "the task" of the calls below. */
int tm_start_task(struct task_manager *tm, unsigned node_id, char **argv);

/* Asks to be told of the task's end, and does not wait. */
int tm_watch_task(struct task_manager *tm);

/* Whether the end was heard of. */
bool tm_task_ended(const struct task_manager *tm);

/* Waits for the end of the watched task, and sets STATUS as PBS gives it. */
int tm_await_task(struct task_manager *tm, int *status);

/* Whether the two calls below may be made. */
bool tm_carries_posts(const struct task_manager *tm);

/* Leaves TEXT with the MoM under NAME, for whoever started our own task. */
int tm_post(struct task_manager *tm, const char *name, const char *text);

/* Sets TEXT to what the task posted under NAME, or *FOUND to false if it has not yet. */
int tm_fetch(struct task_manager *tm, const char *name, char *text, size_t size, bool *found);
