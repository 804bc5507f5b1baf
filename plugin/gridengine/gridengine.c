#include "plugin/gridengine/gridengine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/sched/execd.h"
#include "lib/sched/gecell.h"
#include "lib/sched/gespool.h"
#include "pe/hostfile.h"
#include "plugin/gridengine/hopfacts.h"

enum {
    QCONF_MS = 2000
};

static const char *const host_variables[] = {
    "QUEUE",
    "PE_HOSTFILE",
    "SGE_JOB_SPOOL_DIR",
    "SGE_BINDING*",
    "SGE_HGR_*",
    "SGE_STDIN_PATH",
    "SGE_STDOUT_PATH",
    "SGE_STDERR_PATH",
    "SGE_CWD_PATH",
    "SGE_ARCH",
    "SGE_BINARY_PATH",
    "SGE_RSH_COMMAND",
    "ARC",
    "QRSH_*",
    NULL,
};

/* The spool's own file comes first: qsub -V carries PE_HOSTFILE into a serial job submitted from
 * a parallel one, and a script may point it at a part of its hosts. NULL in a serial job. */
static char *hostfile_path(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *named = getenv("PE_HOSTFILE");
    char *own = spool ? xasprintf("%s/pe_hostfile", spool) : NULL;

    if (own && access(own, F_OK) == 0)
        return own;
    free(own);
    return named && !(spool && strstr(named, "/active_jobs/")) ? xstrdup(named) : NULL;
}

static int grant_serial_job(struct grant *grant, struct error *err)
{
    char name[256] = "localhost";

    gethostname(name, sizeof name - 1);
    grant->allocation = allocation_create();
    return allocation_add(grant->allocation, name, 1, err);
}

static bool says(const struct geobject *pe, const char *key, const char *value)
{
    const char *found = geobject_get(pe, key);

    return found && !strcasecmp(found, value);
}

/* The job can do without it: qmaster may be busy, or may not answer this host. The second question
 * is for a qconf that stopped at one of the hosts. */
static void ask_about_pe(const char *name, struct grant *grant)
{
    struct geobject pe = {0};
    struct error err;

    if (hopfacts_ask_early(grant->allocation, &pe) && !pe.keys.count && name)
        gecell_object("-sp", name, clock_ms() + QCONF_MS, &pe, &err);
    snprintf(grant->rule, sizeof grant->rule, "%s",
             says(&pe, "allocation_rule", "$round_robin") ? "round_robin"
             : says(&pe, "allocation_rule", "$fill_up")   ? "fill_up"
                                                          : "");
    grant->extra_tasks = says(&pe, "job_is_first_task", "FALSE");
    grant->takes_no_tasks = says(&pe, "control_slaves", "FALSE");
    geobject_free(&pe);
}

static int read_grant(const struct job *job, struct grant *grant, struct error *err)
{
    char *path = hostfile_path();

    (void)job;
    if (!path)
        return grant_serial_job(grant, err);
    grant->execd_port = execd_port();
    grant->allocation = hostfile_read(path, err);
    free(path);
    if (!grant->allocation)
        return -1;
    if (allocation_hosts(grant->allocation) > 1)
        ask_about_pe(getenv("PE"), grant);
    return 0;
}

/* The shepherd writes job_pid when it starts the script, and not for the hooks. */
static pid_t find_script(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");

    if (spool && access(spool, F_OK) < 0 && errno == ENOENT)
        return -1;
    return (pid_t)gespool_number("job_pid");
}

const struct scheduler gridengine_scheduler = {
    .read_grant = read_grant,
    .find_script = find_script,
    .starter = &gridengine_starter,
    .host_variables = host_variables,
    .signals_whole_job = true, /* by the additional group, unless ENABLE_ADDGRP_KILL is off */
};
