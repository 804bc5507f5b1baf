/* What a rank has of its host: the slots, and whether it is bound to them. */
#pragma once

#include "step/controller/spec.h"

/* Sets that in STEP, for COUNT of HOST's ranks from its FIRST. */
void rank_resources_describe(const struct step_spec *spec, const struct layout_host *host,
                             unsigned first, unsigned count, qt_step *step);
