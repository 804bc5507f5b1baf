/* The variables that make MPIs launch through qtether-rsh on Grid Engine. */
#pragma once

#include "lib/util/strv.h"

/* The program that Open MPI 5's mpirun becomes. */
#define GE_MPIENV_PRTERUN "OMPI_PRTERUN"

/* As mpienv_add(), but Open MPI goes back to qrsh if qtether-rsh is missing. */
void ge_mpienv_add(char *const *current, struct strv *out);
