/* The variables that make MPIs and other callers launch through qtether-rsh. */
#pragma once

#include <stdbool.h>

#include "lib/util/strv.h"

/* Appends NAME=VALUE to OUT for each caller whose launcher is not already chosen in CURRENT, a
 * list of NAME=VALUE. A user's own choice is never overridden. */
void mpienv_add(char *const *current, struct strv *out);

/* The same on Grid Engine, where Open MPI goes back to qrsh if qtether-rsh is missing. */
void mpienv_add_gridengine(char *const *current, struct strv *out);

#define MPIENV_OPEN_MPI_HOSTFILE "OMPI_MCA_orte_default_hostfile"

/* The same on PBS, where Open MPI must also be given NODEFILE, which is NULL before the job runs,
 * and be kept from a PBS launcher of its own. LONE_LINE is whether a host has one line there. */
void mpienv_add_pbs(char *const *current, const char *nodefile, bool lone_line, struct strv *out);

/* A caller's variables are set together or not at all. One without a value only shows that the
 * user has made a choice. */
struct mpienv_variable {
    const char *name, *value, *gridengine_value;
};

/* A list that ends with a NULL name, or NULL past the last caller. */
const struct mpienv_variable *mpienv_caller(size_t index);
