/* The variables that make MPIs launch through qtether-rsh on PBS. */
#pragma once

#include "lib/util/strv.h"
#include "plugin/pbs/nodefile.h"

#define MPIENV_OPEN_MPI_HOSTFILE "OMPI_MCA_orte_default_hostfile"

/* As mpienv_add(), but Open MPI must also be given the job's hosts, and be kept from a PBS launcher
 * of its own. NODEFILE is NULL before the job runs. NF is what it holds, or NULL. It may write a
 * file in the state directory, and says on stderr if it cannot. */
void pbs_mpienv_add(char *const *current, const char *nodefile, const struct nodefile *nf,
                    struct strv *out);
