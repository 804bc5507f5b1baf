/* One run of ranks, from their launch to the last byte of their output. */
#pragma once

#include "step/controller/spec.h"

/* Returns the exit status. */
int step_run(const struct step_spec *given);
