#include "plugin/common/mpienv.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "lib/util/paths.h"

/* Open MPI takes the first of a list that it finds, and gives up even on one host if it finds none.
 * Ours gets the options that make it the qrsh which Open MPI would have run. */
#define AS_QRSH " -inherit -nostdin -V"
#define AGENTS PATH_RSH AS_QRSH " : qrsh" AS_QRSH " : ssh : rsh : false"

/* Hydra keeps its own choice of launcher on Grid Engine, since that decides which variables it
 * leaves to each host. */
static const struct mpienv_variable callers[][5] = {
    {{"OMPI_MCA_plm_rsh_agent", PATH_RSH, AGENTS}, {.name = "OMPI_MCA_orte_rsh_agent"}},
    {{"PRTE_MCA_plm_ssh_agent", PATH_RSH, AGENTS},
     {.name = "PRTE_MCA_plm_rsh_agent"},
     {.name = "OMPI_MCA_plm_ssh_agent"}},
    {{"HYDRA_LAUNCHER", "rsh", NULL},
     {"HYDRA_LAUNCHER_EXEC", PATH_RSH, PATH_RSH},
     {.name = "HYDRA_BOOTSTRAP"},
     {.name = "HYDRA_BOOTSTRAP_EXEC"}},
    {{"I_MPI_HYDRA_BOOTSTRAP", "rsh", NULL}, {"I_MPI_HYDRA_BOOTSTRAP_EXEC", PATH_RSH, PATH_RSH}},
};

static bool user_has_chosen(const struct mpienv_variable *caller, char *const *current)
{
    for (const struct mpienv_variable *v = caller; v->name; v++)
        if (strv_get(current, v->name))
            return true;
    return false;
}

static void add_variables(char *const *current, bool gridengine, struct strv *out)
{
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        if (user_has_chosen(callers[i], current))
            continue;
        for (const struct mpienv_variable *v = callers[i]; v->name; v++) {
            const char *value = gridengine ? v->gridengine_value : v->value;

            if (value)
                strv_addf(out, "%s=%s", v->name, value);
        }
    }
}

void mpienv_add(char *const *current, struct strv *out)
{
    add_variables(current, false, out);
}

void mpienv_add_gridengine(char *const *current, struct strv *out)
{
    add_variables(current, true, out);
}

const struct mpienv_variable *mpienv_caller(size_t index)
{
    return index < COUNT_OF(callers) ? callers[index] : NULL;
}

static bool is_routed(const char *launcher, char *const *current, const struct strv *added)
{
    const char *value = strv_get(current, launcher);

    if (!value)
        value = strv_get(added->v, launcher);
    return value && !strcmp(value, PATH_RSH);
}

/* .../aux/JOB, under any MoM's home. */
static bool is_node_file(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash && slash - path >= 4 && !strncmp(slash - 4, "/aux", 4) &&
           isdigit((unsigned char)slash[1]);
}

static void add_open_mpi_hosts(char *const *current, const char *nodefile, bool lone_line,
                               struct strv *out)
{
    const char *hostfile = strv_get(current, MPIENV_OPEN_MPI_HOSTFILE);

    /* qsub -V brings along the node file of the job that it ran in. */
    if (hostfile && !is_node_file(hostfile))
        return;
    strv_addf(out, MPIENV_OPEN_MPI_HOSTFILE "=%s", nodefile);

    /* A host with one line would get a slot for each core, and with them the others' ranks. That
     * default also holds for the job's own host file, whose ranks must still fit. */
    if (lone_line && !strv_get(current, "OMPI_MCA_orte_set_default_slots")) {
        strv_add(out, "OMPI_MCA_orte_set_default_slots=1");
        if (!strv_get(current, "OMPI_MCA_rmaps_base_oversubscribe"))
            strv_add(out, "OMPI_MCA_rmaps_base_oversubscribe=1");
    }
}

/* plugin/pbs/hooks/pbs_hook.py has the same rules, and a test holds the two together. */
void mpienv_add_pbs(char *const *current, const char *nodefile, bool lone_line, struct strv *out)
{
    mpienv_add(current, out);
    if (is_routed("OMPI_MCA_plm_rsh_agent", current, out)) {
        if (!strv_get(current, "OMPI_MCA_plm"))
            strv_add(out, "OMPI_MCA_plm=rsh");
        if (nodefile)
            add_open_mpi_hosts(current, nodefile, lone_line, out);
    }
    if (is_routed("PRTE_MCA_plm_ssh_agent", current, out) && !strv_get(current, "PRTE_MCA_plm"))
        strv_add(out, "PRTE_MCA_plm=ssh");
}
