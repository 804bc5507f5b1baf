#include "plugin/pbs/pbs_mpienv.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/statedir.h"
#include "lib/util/paths.h"
#include "plugin/common/mpienv.h"

/* Open MPI takes the first of a list that it finds. A job that waits in the queue may outlast our
 * programs, and then gets those that Open MPI would have tried. */
#define AGENTS PATH_RSH ":ssh:rsh"

/* A slot file has a job's hosts as Open MPI likes them, each with its number of slots. */
#define SLOT_FILE_SUFFIX ".qthosts"

static bool is_routed(const char *launcher, char *const *current, const struct strv *added)
{
    const char *value = strv_get(current, launcher);

    if (!value)
        value = strv_get(added->v, launcher);
    return value && (!strcmp(value, PATH_RSH) || !strcmp(value, AGENTS));
}

static bool is_slot_file(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot && !strcmp(dot, SLOT_FILE_SUFFIX);
}

/* .../aux/JOB, under any MoM's home. */
static bool is_node_file(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash && slash - path >= 4 && !strncmp(slash - 4, "/aux", 4) &&
           isdigit((unsigned char)slash[1]);
}

static int write_slot_file(const char *path, const struct allocation *hosts, struct error *err)
{
    struct buf text = {0};

    for (unsigned i = 0; i < allocation_hosts(hosts); i++)
        buf_printf(&text, "%s slots=%u\n", allocation_name(hosts, i), allocation_slots(hosts, i));
    int result = statedir_put(path, &text, err);

    buf_free(&text);
    return result;
}

/* GIVEN, which may be NULL, is kept if the hook or an outer wrap wrote it for this job. */
static void add_slot_file(const char *given, const char *nodefile, const struct nodefile *nf,
                          struct strv *out)
{
    char *directory = statedir_path();
    char *path = xasprintf("%s/%s" SLOT_FILE_SUFFIX, directory, basename(nodefile));
    struct error err;

    if (given && !strcmp(basename(given), basename(path))) {
        strv_set(out, MPIENV_OPEN_MPI_HOSTFILE, given);
    } else if (write_slot_file(path, nodefile_hosts(nf), &err) == 0) {
        strv_set(out, MPIENV_OPEN_MPI_HOSTFILE, path);
    } else {
        error_prefix(&err, "Open MPI will count a slot for each core of a host with one line");
        error_print(&err);
    }
    free(path);
    free(directory);
}

static void add_open_mpi_hosts(char *const *current, const char *nodefile,
                               const struct nodefile *nf, struct strv *out)
{
    const char *given = strv_get(current, MPIENV_OPEN_MPI_HOSTFILE);

    /* qsub -V brings along the file of the job that it ran in. */
    if (given && !is_node_file(given) && !is_slot_file(given))
        return;
    strv_set(out, MPIENV_OPEN_MPI_HOSTFILE, nodefile);
    if (!nf || !nodefile_has_lone_line(nf) || strv_get(current, "OMPI_MCA_orte_set_default_slots"))
        return;

    /* A host with one line would get a slot for each core, and with them the others' ranks. A job
     * that starts a rank for each of its chunk's CPUs must still fit. */
    add_slot_file(given, nodefile, nf, out);
    if (!strv_get(current, "OMPI_MCA_rmaps_base_oversubscribe"))
        strv_add(out, "OMPI_MCA_rmaps_base_oversubscribe=1");
}

/* plugin/pbs/hooks/pbs_hook.py has the same rules, and a test holds the two together. */
void pbs_mpienv_add(char *const *current, const char *nodefile, const struct nodefile *nf,
                    struct strv *out)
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
            add_open_mpi_hosts(current, nodefile, nf, out);
    }
    if (is_routed("PRTE_MCA_plm_ssh_agent", current, out) && !strv_get(current, "PRTE_MCA_plm"))
        strv_add(out, "PRTE_MCA_plm=ssh");
}
