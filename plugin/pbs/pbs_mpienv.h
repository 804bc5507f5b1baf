/* The variables that make MPIs launch through qtether-rsh on PBS. */
#pragma once

#include "lib/util/strv.h"

#define MPIENV_OPEN_MPI_HOSTFILE "OMPI_MCA_orte_default_hostfile"

/* As mpienv_add(), but Open MPI must also be given NODEFILE, which is NULL before the job runs, and
 * be kept from a PBS launcher of its own. LONE_LINE is whether a host has one line there. */
void pbs_mpienv_add(char *const *current, const char *nodefile, bool lone_line, struct strv *out);
