/* The variables that make MPIs launch through qtether-rsh on Grid Engine. */
#pragma once

#include "lib/util/strv.h"

/* As mpienv_add(), but Open MPI goes back to qrsh if qtether-rsh is missing. */
void ge_mpienv_add(char *const *current, struct strv *out);
