/* The variables that make MPIs and other callers launch through qtether-rsh. */
#pragma once

#include "lib/base/strv.h"

/* Appends NAME=VALUE to OUT for each caller whose launcher is not already chosen in CURRENT, a
 * list of NAME=VALUE. A user's own choice is never overridden. */
void mpienv_add(char *const *current, struct strv *out);
