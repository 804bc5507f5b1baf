#include "plugin/gridengine/start/ge_start.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "plugin/gridengine/ge_detect.h"
#include "plugin/gridengine/ge_own_end.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/gridengine/hostfile.h"
#include "plugin/gridengine/start/execd.h"
#include "plugin/gridengine/start/execd_probe.h"
#include "plugin/gridengine/start/ge_devices.h"
#include "plugin/gridengine/start/host_config.h"

enum {
    QCONF_MS = 2000,
    SCRIPT_PID_MS = 5000
};

static const char *const task_variables[] = {
    "NSLOTS",     "NHOSTS",  "NQUEUES",  "JOB_NAME", "JOB_SCRIPT",  "REQNAME",     "REQUEST",
    "RESTARTED",  "HOME",    "SHELL",    "USER",     "LOGNAME",     "PE",          "JOB_ID",
    "SGE_TASK_*", "SGE_O_*", "SGE_ROOT", "SGE_CELL", "SGE_ACCOUNT", "ENVIRONMENT", NULL,
};

static const char *const login_variables[] = {
    "SGE_*", "JOB_ID", "JOB_NAME", "PE", "QUEUE", "ARC", "NSLOTS", "NHOSTS", "NQUEUES", NULL,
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

/* Under systemd, the memory limit of a task or script is for all that it starts together. */
static bool scope_limits_memory(const struct strv *config)
{
    return strv_get(config->v, "systemd_scope") &&
           (ge_has_limit(config, "vmem") || ge_has_limit(config, "rss"));
}

/* With daemon_forks_slaves FALSE, a task has one slot's limits. The script has those of all its
 * host's, but for its scope's, which takes master_forks_slaves TRUE. */
static void heed_slot_limits(const struct strv *config, bool master_forks, struct grant *grant)
{
    static const char *const limits[] = {"cpu", "data", "stack", "vmem", "rss"};

    for (size_t i = 0; i < COUNT_OF(limits); i++)
        grant->no_master_task |= ge_has_limit(config, limits[i]);
    grant->agent_has_one_slot = scope_limits_memory(config);
    grant->script_has_one_slot = grant->agent_has_one_slot && !master_forks;
}

/* The job can do without it: qmaster may be busy, or may not answer this host. The second question
 * is for a qconf that stopped at one of the hosts. */
static void ask_about_pe(const char *name, const struct strv *config, struct grant *grant)
{
    struct host_config_queries *queries = &ge_starter_state(grant->starter_state)->queries;
    struct geobject pe = {0};
    struct error err;

    if (host_config_ask_early(queries, grant->allocation, &pe) && !pe.keys.count && name)
        gecell_object("-sp", name, clock_ms() + QCONF_MS, &pe, &err);
    snprintf(grant->rule, sizeof grant->rule, "%s",
             says(&pe, "allocation_rule", "$round_robin") ? "round_robin"
             : says(&pe, "allocation_rule", "$fill_up")   ? "fill_up"
                                                          : "");

    bool one_task = says(&pe, GESITE_DAEMON_FORKS, "TRUE") || gespool_job_has_one_unit();
    bool master_forks = says(&pe, "master_forks_slaves", "TRUE");
    grant->extra_tasks = says(&pe, "job_is_first_task", "FALSE") && !one_task;
    grant->no_master_task |= one_task || !pe.keys.count || master_forks;
    if (!pe.keys.count || says(&pe, GESITE_DAEMON_FORKS, "FALSE"))
        heed_slot_limits(config, master_forks || says(&pe, "control_slaves", "FALSE"), grant);
    grant->takes_no_tasks = says(&pe, "control_slaves", "FALSE");
    geobject_free(&pe);
}

/* Such as the rsh of startmpi.sh -catch_rsh, which calls qrsh by its full path. */
static bool has_site_wrappers(const char *tmpdir)
{
    static const char *const names[] = {"rsh", "ssh", "remsh"};
    bool found = false;

    for (size_t i = 0; tmpdir && i < COUNT_OF(names); i++) {
        char *path = xasprintf("%s/%s", tmpdir, names[i]);

        found |= access(path, X_OK) == 0;
        free(path);
    }
    return found;
}

static void take_job_config(const struct strv *config, struct grant *grant)
{
    const char *binding = strv_get(config->v, "binding");
    const char *cpuset = getenv("SGE_BINDING_CPUSET"); /* 0x0 without binding */

    grant->has_site_wrappers = has_site_wrappers(strv_get(config->v, "tmpdir"));
    grant->no_master_task =
        getenv("SGE_BINDING") || (cpuset && cpuset[strspn(cpuset, "0x,")]) ||
        (binding && *binding && strcmp(binding, "NULL") != 0 && strcmp(binding, "nullptr") != 0 &&
         strcmp(binding, "no_job_binding") != 0);
    grant->lacks_stop_hook = !gespool_has_stop_hook();
}

static void read_aliases(struct allocation *a)
{
    char *common = gecell_common();
    char *path = xasprintf("%s/host_aliases", common);

    hostfile_read_aliases(a, path);
    free(path);
    free(common);
}

static int read_grant(const struct job *job, struct grant *grant, struct error *err)
{
    char *path = hostfile_path();

    (void)job;
    if (!path)
        return grant_serial_job(grant, err);
    grant->probe_port = execd_port();
    grant->probe_tls = gecell_security() & GE_SECURITY_TLS;
    grant->allocation = hostfile_read(path, err);
    free(path);
    if (!grant->allocation)
        return -1;
    read_aliases(grant->allocation);

    struct strv config = {0};
    gespool_read("config", &config);
    take_job_config(&config, grant);
    if (allocation_hosts(grant->allocation) > 1 ||
        (allocation_slots(grant->allocation, 0) > 1 && scope_limits_memory(&config)))
        ask_about_pe(getenv("PE"), &config, grant);
    strv_free(&config);
    return 0;
}

/* The shepherd writes job_pid when it has started the script, and not for the hooks. On a busy host
 * the script gets here first; it then has the shepherd's mark, which in one unit the hooks have
 * too. */
static pid_t find_script(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");

    if (spool && access(spool, F_OK) < 0 && errno == ENOENT)
        return -1;

    uint64_t give_up = clock_ms() + SCRIPT_PID_MS;
    while (!gespool_number("job_pid") && gespool_has_marked_us() && !gespool_job_has_one_unit() &&
           clock_ms() < give_up)
        usleep(1000);
    return (pid_t)gespool_number("job_pid");
}

/* An agent that was forked in the job has the script's variables, and not those of a task. */
static void make_like_a_task(struct strv *env)
{
    strv_set(env, "JOB_NAME", "petask");
    strv_set(env, "REQNAME", "petask");
    strv_set(env, "REQUEST", "petask");
    strv_set(env, "JOB_SCRIPT", "QRSH");
    strv_unset(env, "PE_HOSTFILE");
}

static void amend_recipe(struct task_recipe *recipe)
{
    /* The agent's own is not meant for commands. Their caller sends the one that is. */
    strv_unset(&recipe->env, "QRSH_WRAPPER");
    recipe->starter = gespool_starter_method();
    if (recipe->starter)
        gespool_starter_environment(&recipe->before_starter);
    if (gespool_is_of_task())
        return;
    make_like_a_task(&recipe->env);
    if (recipe->starter)
        make_like_a_task(&recipe->before_starter);
}

const struct scheduler_start gridengine_start = {
    .read_grant = read_grant,
    .find_script = find_script,
    .end_reader = &ge_end_reader,
    .device_reader = &ge_device_reader,
    .starter = &gridengine_starter,
    .probe = execd_probe_start,
    .daemon = "execd",
    .task_variables = task_variables,
    .login_variables = login_variables,
    .tmpdir_leads_path = true,
    .tasks_need_only_launch_shims = true,
    .amend_recipe = amend_recipe,
    .signals_whole_job = true, /* by the additional group, unless ENABLE_ADDGRP_KILL is off */
};
