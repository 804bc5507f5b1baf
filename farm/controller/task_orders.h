/* The messages that start and cancel a task. */
#pragma once

#include "farm/controller/farm_job.h"

/* Ends the tasks that run, and takes the others out. It passes over those that have ended. */
void task_orders_cancel(struct farm_core *core, const uint64_t *ids, size_t count);

/* For dispatch_ops. */
void task_orders_run(void *arg, struct dispatch_host *to, const struct farm_task *t);
