/* The environment of a launch's tasks: which of the caller's variables arrive, and which stay this
 * host's. What the user set arrives. What the scheduler or the site set for a host stays there. */
#pragma once

#include "node/agent/task_context.h"

/* For LAUNCH, which ORIGIN sent, without each task's own variables. */
void task_env_make(const struct task_context *a, const struct node *n, const struct asker *origin,
                   const qt_launch *launch, struct strv *env);

/* What sshd would give the user, and from A's own as much as places a command in the job. It reads
 * files. SYSTEM gets what those say, which pam_env sets over the variables that ssh sent. */
void task_env_of_login(const struct task_context *a, struct strv *env, struct strv *system);
