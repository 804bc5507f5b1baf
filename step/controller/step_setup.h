/* What comes before a step runs: finding the job, placing the ranks and waiting for their slots. */
#pragma once

#include "step/controller/layout.h"

/* Returns the exit status of qtether run, and has said why if it failed. With --dry-run nothing is
 * started: SHOW gets the layout, and gives the status. */
int step_setup_and_run(const struct run_options *o,
                       int (*show)(const struct layout *l, const struct run_options *o));
