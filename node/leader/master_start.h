/* A starter for the master host's agent on Grid Engine: a client forks it from inside the job. A
 * leader that the PE hook started is outside the job's accounting, and so would be its children.
 *
 * execd only samples such an agent's tasks, once a second, and misses the short ones. So the
 * scheduler's own starter is tried first wherever the host has a task slot to spare. That needs
 * the stop hook, which waits for the task's end. */
#pragma once

#include "node/leader/leader.h"

/* Whether this job's master host has no other way. */
bool master_start_is_needed(const struct leader *l);

/* For struct node_role. */
const struct starter *master_start_starter_for(struct node *n, unsigned node, unsigned attempt);
void master_start_take_output(struct node *n, struct conn *c);
