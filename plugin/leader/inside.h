/* The starter for the master host's agent: a client forks it from inside the job. A leader that
 * the PE hook started is outside the job's accounting, and so would be whatever it forked. */
#pragma once

#include "plugin/agent/node.h"

/* For struct node_role. */
const struct starter *inside_starter_for(struct node *n, unsigned node);
void inside_take_output(struct node *n, struct conn *c);
