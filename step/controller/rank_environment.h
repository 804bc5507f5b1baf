/* The variables that a step gives its ranks. Both functions append as strv_pack() does. */
#pragma once

#include "step/controller/spec.h"

/* Those that all ranks share, parted as by given_sort(). */
void rank_environment_shared(const struct step_spec *spec, struct buf *environment,
                             struct buf *unchanged);

void rank_environment_own(const struct step_spec *spec, unsigned rank, struct buf *out);

/* Whether the ranks get OMP_NUM_THREADS: -c was given, and the user has not chosen a number. */
bool rank_environment_sets_threads(const struct step_spec *spec);
