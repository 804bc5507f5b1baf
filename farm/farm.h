/* A farm from its first task to its summary. */
#pragma once

#include "farm/farm_setup.h"

/* Returns the exit status. */
int farm_run(struct farm_setup *setup);
