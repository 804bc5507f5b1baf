#include "plugin/pbs/pbs_flavour.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/lookup.h"
#include "lib/util/mem.h"
#include "plugin/pbs/pbsconf.h"

static const struct pbs_flavour flavours[] = {
    {
        .name = "Torque",
        .version_word = "torque",
        .own_variables = {"PBS_NUM_NODES", "PBS_NUM_PPN"},
        .absent_variable = "PBS_JOBDIR",
        .own_commands = {"qchkpt", "pbs_track"},
        .own_symbol = "tm_adopt",
        .library = "libtorque.so.2",
        .not_published = 0, /* tm_publish() makes pbs_mom free memory twice */
        .mom_path = "a firewall drops connections between the two MoMs, on port 15003",
        .mom_logs = "tail TORQUE_HOME/mom_logs/*",
        .lacks = "Torque has no hooks and no chunks",
        .list_job = "qstat -f -1",
        .list_ended = "qstat -f -1",
        .ended_states = "CE",
        .first_limit_status = -10,
        .limits = {"mem", "walltime", "cput"},
        .chunks_option = "-lnodes=",
        .chunk_cpus = {":ppn="},
        .chunk_gpus = ":gpus=",
    },
    {
        .name = "PBS", /* OpenPBS and PBS Professional, in which nothing that we use differs */
        .library = "libpbs.so.0",
        .not_published = 15009,
        .sisters_spawn = true,
        .has_select = true,
        .mom_path = "pbs_comm, which carries messages between MoMs, is down or cannot be reached "
                    "from one of the two hosts",
        .mom_logs = "grep -i tpp PBS_HOME/mom_logs/*",
        .prints_json = true,
        .list_job = "qstat -fw",
        .list_ended = "qstat -xfw",
        .ended_states = "EFX",
        .first_limit_status = -24,
        .limits = {"ncpus", "ncpus", "vmem", "mem", "cput", "walltime"},
        .chunks_option = "-lselect=",
        .chunk_cpus = {":ncpus=", ":mpiprocs="},
        .chunk_gpus = ":ngpus=",
    },
};

static const struct pbs_flavour *const usual = &flavours[COUNT_OF(flavours) - 1];

const char *pbs_limit_of_status(const struct pbs_flavour *f, long status)
{
    long index = f->first_limit_status - status;

    return index >= 0 && index < (long)COUNT_OF(f->limits) ? f->limits[index] : NULL;
}

/* A module may change PBS_VERSION. */
static bool runs_job(const struct pbs_flavour *f)
{
    const char *version = getenv("PBS_VERSION");

    return (version && strcasestr(version, f->version_word)) ||
           (getenv(f->own_variables[0]) && getenv(f->own_variables[1]) &&
            !getenv(f->absent_variable));
}

const struct pbs_flavour *pbs_flavour_of_job(void)
{
    const struct pbs_flavour *f = flavours;

    while (f != usual && !runs_job(f))
        f++;
    return f;
}

const struct pbs_flavour *pbs_flavour_of_command(const char *path)
{
    const struct pbs_flavour *f = flavours;

    while (f != usual && !lookup_beside(path, f->own_commands[0]) &&
           !lookup_beside(path, f->own_commands[1]))
        f++;
    return f;
}

const struct pbs_flavour *pbs_flavour_of_library(void *library,
                                                 void *(*find)(void *library, const char *name))
{
    const struct pbs_flavour *f = flavours;

    while (f != usual && !find(library, f->own_symbol))
        f++;
    return f;
}

static char *find_pbsnodes(void)
{
    char *name = pbs_program("pbsnodes");
    char *path = lookup_program(name, getenv("PATH"));

    free(name);
    return path;
}

const struct pbs_flavour *pbs_flavour_of_commands(void)
{
    char *path = find_pbsnodes();
    const struct pbs_flavour *f = path ? pbs_flavour_of_command(path) : usual;

    free(path);
    return f;
}

char *pbs_prefix(void)
{
    char *exec = pbs_setting("PBS_EXEC");
    char *path = exec ? NULL : find_pbsnodes();
    char *real = path ? realpath(path, NULL) : NULL;

    if (real)
        exec = xstrdup(dirname(dirname(real)));
    free(real);
    free(path);
    return exec;
}

bool pbs_needs_no_conf(void)
{
    return pbs_flavour_of_commands() != usual;
}
