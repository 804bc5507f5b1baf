#include "plugin/common/mpienv.h"

#include <stdbool.h>

#include "lib/util/paths.h"

static const struct mpienv_variable callers[][5] = {
    {{"OMPI_MCA_plm_rsh_agent", PATH_RSH}, {.name = "OMPI_MCA_orte_rsh_agent"}},
    {{"PRTE_MCA_plm_ssh_agent", PATH_RSH},
     {.name = "PRTE_MCA_plm_rsh_agent"},
     {.name = "OMPI_MCA_plm_ssh_agent"}},
    {{"HYDRA_LAUNCHER", "rsh"},
     {"HYDRA_LAUNCHER_EXEC", PATH_RSH},
     {.name = "HYDRA_BOOTSTRAP"},
     {.name = "HYDRA_BOOTSTRAP_EXEC"}},
    {{"I_MPI_HYDRA_BOOTSTRAP", "rsh"}, {"I_MPI_HYDRA_BOOTSTRAP_EXEC", PATH_RSH}},
};

static bool user_has_chosen(const struct mpienv_variable *caller, char *const *current)
{
    for (const struct mpienv_variable *v = caller; v->name; v++)
        if (strv_get(current, v->name))
            return true;
    return false;
}

void mpienv_add(char *const *current, struct strv *out)
{
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        if (user_has_chosen(callers[i], current))
            continue;
        for (const struct mpienv_variable *v = callers[i]; v->name; v++)
            if (v->value)
                strv_addf(out, "%s=%s", v->name, v->value);
    }
}

const struct mpienv_variable *mpienv_caller(size_t index)
{
    return index < COUNT_OF(callers) ? callers[index] : NULL;
}
