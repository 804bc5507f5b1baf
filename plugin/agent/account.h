/* How a task is run on this host: the user's shell and home, and the environment that the
 * scheduler would give it. */
#pragma once

#include "lib/base/strv.h"
#include "lib/link/proto.h"
#include "plugin/agent/node.h"

struct account {
    char *home, *shell;
    struct strv env; /* the host's own */
};

/* May block, so it runs before the loop. An agent that a client forked has the environment of
 * whichever came first, so the job script's own is taken in its place. */
void account_load(struct account *a, bool master);

/* Adds what tells a task its host and its job. */
void account_join(struct account *a, const struct node *n);

void account_free(struct account *a);

/* The words to exec for LAUNCH. */
void account_command(const struct account *a, const qt_launch *launch, struct strv *argv);

/* The environment of LAUNCH's tasks, which ORIGIN sent, without their own variables. */
void account_environment(const struct account *a, const struct node *n, unsigned origin,
                         const qt_launch *launch, struct strv *env);

/* Whether ENTRY, a NAME=VALUE, says which of one host's devices may be used. */
bool account_is_device_list(const char *entry);
