/* The variables that a step gives its ranks. Both functions append as strv_pack() does. */
#pragma once

#include "step/controller/spec.h"

/* Those that all ranks share, parted as by given_sort(). */
void rank_environment_shared(const struct step_spec *spec, struct buf *environment,
                             struct buf *unchanged);

void rank_environment_own(const struct step_spec *spec, unsigned rank, struct buf *out);
