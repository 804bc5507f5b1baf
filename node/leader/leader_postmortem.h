/* What is done for a dead leader, from its death notice: its death is logged, and its port is
 * opened again to tell the agents, as they call back, that the job is over. */
#pragma once

#include "lib/util/loop.h"

/* STATUS is the argument of --died. */
void leader_postmortem(struct loop *loop, const char *status);
