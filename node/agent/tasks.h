/* All the tasks on an agent's host. */
#pragma once

#include "node/agent/task.h"
#include "node/agent/task_context.h"

/* SPAWNER_LISTENER is borrowed for spawners.h, or is -1. */
struct tasks *tasks_new(struct node *n, const struct task_context *context, int spawner_listener);
void tasks_free(struct tasks *all);

/* Takes the messages that concern tasks, and ignores the others. */
void tasks_take(struct tasks *all, qt_msg *msg);

/* Stops or continues all that the tasks have started, as the node now is. */
void tasks_follow_suspension(struct tasks *all);

void tasks_each(const struct tasks *all, void (*visit)(void *arg, const struct agent_task *t),
                void *arg);
