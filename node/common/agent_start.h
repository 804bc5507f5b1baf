/* Starting the agents that the leader asks this node for: attempts through a starter, with
 * back-off and a deadline, until each has linked. The leader hears how it goes by CHILD_NEWS. */
#pragma once

#include "node/common/node.h"

struct agent_start *agent_start_new(struct node *n);
void agent_start_free(struct agent_start *all);

void agent_start_begin(struct agent_start *all, const qt_start_host *order);

/* NODE can be reached, whoever started it. */
void agent_start_linked(struct agent_start *all, unsigned node);

struct newcomer {
    unsigned node;
    const char *host;
    bool linked; /* the host has its agent already */
};

/* Whose first hop announced KEY. */
bool agent_start_find(const struct agent_start *all, const struct fingerprint *key,
                      struct newcomer *found);

/* Whether a task that we started in the scheduler can be expected to end soon. */
bool agent_start_busy(const struct agent_start *all);
