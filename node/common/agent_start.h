/* Starting the agents that the leader asks this node for: attempts through a starter, with
 * back-off and a deadline, until each has linked. The leader hears how it goes by CHILD_NEWS. */
#pragma once

#include "node/common/node.h"

struct bringup *bringup_new(struct node *n);
void bringup_free(struct bringup *b);

void bringup_start(struct bringup *b, const qt_start_host *order);

/* NODE can be reached, whoever started it. */
void bringup_linked(struct bringup *b, unsigned node);

struct newcomer {
    unsigned node;
    const char *host;
    bool linked; /* the host has its agent already */
};

/* Whose first hop announced KEY. */
bool bringup_find(const struct bringup *b, const struct fingerprint *key, struct newcomer *found);

/* Whether a task that we started in the scheduler can be expected to end soon. */
bool bringup_busy(const struct bringup *b);
