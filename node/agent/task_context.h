/* How a task is run on this host: the user's shell and home, and the environment that the
 * scheduler would give it. */
#pragma once

#include "lib/util/strv.h"
#include "lib/wire/proto.h"
#include "node/common/node.h"
#include "plugin/common/starter.h"

struct task_context {
    char *home, *shell;
    char *user;      /* NULL if it has no name */
    char *address;   /* of this host */
    struct strv env; /* the host's own */
    struct strv login_env;
    struct strv system_env; /* the part of it that no caller can change */
    struct task_recipe task;
};

/* May block, so it runs before the loop. An agent that a client forked has the environment of
 * whichever came first, so the job script's own is taken in its place. */
void task_context_load(struct task_context *a, bool master);

/* Adds what tells a task its host and its job. */
void task_context_join(struct task_context *a, const struct node *n);

void task_context_free(struct task_context *a);

/* Sets the words to exec for LAUNCH, whose environment is ENV. Returns the file to run, or NULL if
 * the first word names it. */
const char *task_context_command(const struct task_context *a, const qt_launch *launch,
                                 struct strv *env, struct strv *argv);
