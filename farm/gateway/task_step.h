/* A farm's task that has ranks. Its worker starts a qtether run, which adopts the reservation.
 *
 * Unless that succeeds, the ranks may outlive it. So they bear a mark, and each host is asked to
 * end what bears it. A host that cannot answer was lost, and so was the task. */
#pragma once

#include "lib/client/remote_task.h"

struct task_step;

/* For RUN, whose slots are the leader's step NUMBER. Appends to VARIABLES what its qtether run
 * needs. OVER is called once, when no rank is left, and may free the step. */
struct task_step *task_step_new(struct remote *r, const qt_run *run, unsigned number,
                                struct buf *variables,
                                void (*over)(void *arg, const qt_result *result), void *arg);

/* Accepts NULL. */
void task_step_free(struct task_step *s);

/* Appends the words of that qtether run, each with its NUL. */
void task_step_pack_command(const qt_run *run, const char *shell, struct buf *out);

/* The worker has sent RESULT. OVER gets one that speaks of the ranks. */
void task_step_conclude(struct task_step *s, const qt_farm_msg *result);

/* The worker is lost, before or after that. OVER gets NULL. */
void task_step_abandon(struct task_step *s);
