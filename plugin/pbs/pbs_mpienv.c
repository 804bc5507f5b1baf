#include "plugin/pbs/pbs_mpienv.h"

#include <ctype.h>
#include <string.h>

#include "lib/util/paths.h"
#include "plugin/common/mpienv.h"

/* Open MPI takes the first of a list that it finds. A job that waits in the queue may outlast our
 * programs, and then gets those that Open MPI would have tried. */
#define AGENTS PATH_RSH ":ssh:rsh"

static bool is_routed(const char *launcher, char *const *current, const struct strv *added)
{
    const char *value = strv_get(current, launcher);

    if (!value)
        value = strv_get(added->v, launcher);
    return value && (!strcmp(value, PATH_RSH) || !strcmp(value, AGENTS));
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
void pbs_mpienv_add(char *const *current, const char *nodefile, bool lone_line, struct strv *out)
{
    static const char *const agent_lists[] = {"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"};

    mpienv_add(current, out);
    for (size_t i = 0; !nodefile && i < COUNT_OF(agent_lists); i++)
        if (strv_get(out->v, agent_lists[i]))
            strv_set(out, agent_lists[i], AGENTS);
    if (is_routed("OMPI_MCA_plm_rsh_agent", current, out)) {
        if (!strv_get(current, "OMPI_MCA_plm"))
            strv_add(out, "OMPI_MCA_plm=rsh");
        if (nodefile)
            add_open_mpi_hosts(current, nodefile, lone_line, out);
    }
    if (is_routed("PRTE_MCA_plm_ssh_agent", current, out) && !strv_get(current, "PRTE_MCA_plm"))
        strv_add(out, "PRTE_MCA_plm=ssh");
}
