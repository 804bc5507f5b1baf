#include "lib/sched/mpienv.h"

#include <stdbool.h>
#include <string.h>

#include "lib/base/paths.h"

/* A caller's variables are set together or not at all. One without a value only shows that the
 * user has made a choice. */
static const struct variable {
    const char *name, *value;
} callers[][5] = {
    {{"OMPI_MCA_plm_rsh_agent", PATH_RSH}, {"OMPI_MCA_orte_rsh_agent", NULL}},
    {{"PRTE_MCA_plm_ssh_agent", PATH_RSH},
     {"PRTE_MCA_plm_rsh_agent", NULL},
     {"OMPI_MCA_plm_ssh_agent", NULL}},
    {{"HYDRA_LAUNCHER", "rsh"},
     {"HYDRA_LAUNCHER_EXEC", PATH_RSH},
     {"HYDRA_BOOTSTRAP", NULL},
     {"HYDRA_BOOTSTRAP_EXEC", NULL}},
    {{"I_MPI_HYDRA_BOOTSTRAP", "rsh"}, {"I_MPI_HYDRA_BOOTSTRAP_EXEC", PATH_RSH}},
};

static bool user_has_chosen(const struct variable *caller, char *const *current)
{
    for (const struct variable *v = caller; v->name; v++)
        if (strv_get(current, v->name))
            return true;
    return false;
}

void mpienv_add(char *const *current, struct strv *out)
{
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        if (user_has_chosen(callers[i], current))
            continue;
        for (const struct variable *v = callers[i]; v->name; v++)
            if (v->value)
                strv_addf(out, "%s=%s", v->name, v->value);
    }
}
