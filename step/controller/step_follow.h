/* qtether run --attach: follows the output of a step that another client runs, or signals its
 * ranks.
 */
#pragma once

#include "step/controller/run_options.h"

/* Returns the exit status: after following, that of the step. */
int step_follow(const struct run_options *o);
