/* Readers for those options of qtether run that keep srun's grammar, and advice on srun's others.
 */
#pragma once

#include "lib/util/option.h"

option_reader srun_time;   /* uint64_t, in ms */
option_reader srun_export; /* struct exported */

extern const struct option_advice srun_advice[];
