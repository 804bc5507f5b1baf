#include "plugin/gridengine/ge_mpienv.h"

#include "lib/util/paths.h"
#include "plugin/common/mpienv.h"

/* Open MPI takes the first of a list that it finds, and gives up even on one host if it finds none.
 * Ours gets the options that make it the qrsh which Open MPI would have run. */
#define AS_QRSH " -inherit -nostdin -V"
#define AGENTS PATH_RSH AS_QRSH " : qrsh" AS_QRSH " : ssh : rsh : false"

void ge_mpienv_add(char *const *current, struct strv *out)
{
    static const char *const agent_lists[] = {"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"};
    struct strv added = {0};

    mpienv_add(current, &added);
    for (size_t i = 0; i < COUNT_OF(agent_lists); i++)
        if (strv_get(added.v, agent_lists[i]))
            strv_set(&added, agent_lists[i], AGENTS);

    /* Hydra keeps its own choice of launcher, since that decides which variables it leaves to each
     * host. */
    strv_unset(&added, "HYDRA_LAUNCHER");
    strv_unset(&added, "I_MPI_HYDRA_BOOTSTRAP");
    strv_add_all(out, added.v);
    strv_free(&added);
}
