#include "plugin/gridengine/ge_detect.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_mpienv.h"
#include "plugin/gridengine/gespool.h"

/* An array's first task and a plain job have the same name in the spool. */
static bool is_first_of_array(void)
{
    struct strv config = {0};
    uint64_t number;
    bool has_range = job_variable_number("SGE_TASK_FIRST", &number);

    if (has_range || job_variable_number("SGE_TASK_ID", &number))
        gespool_read("config", &config);

    const char *task = strv_get(config.v, "ja_task_id");
    bool is_array = task ? strcmp(task, "0") != 0 : has_range;

    strv_free(&config);
    return is_array;
}

/* Scripts use JOB_ID and SGE_TASK_ID for their own ends, so the spool's name comes first. TASK is 0
 * in a job that is no array. */
static bool find_numbers(uint64_t *id, uint64_t *task)
{
    if (gespool_job(id, task)) {
        if (*task == 1 && !is_first_of_array())
            *task = 0;
        return true;
    }
    if (!job_variable_number("SGE_TASK_ID", task))
        *task = 0;

    /* JOB_ID alone is too common a name to go by. */
    return job_variable_number("JOB_ID", id) &&
           (getenv("SGE_JOB_SPOOL_DIR") || getenv("PE_HOSTFILE"));
}

static bool find_job(struct job *job)
{
    uint64_t id;
    uint64_t task;

    if (!find_numbers(&id, &task))
        return false;
    *job = (struct job){.scheduler = SCHEDULER_GRIDENGINE, .may_lead = !gespool_is_of_task()};
    if (task)
        snprintf(job->id, sizeof job->id, "%u.%u", (unsigned)id, (unsigned)task);
    else
        snprintf(job->id, sizeof job->id, "%u", (unsigned)id);
    return true;
}

static void restore_variables(const struct job *job, struct strv *env)
{
    char *id = xstrdup(job->id);
    char *task = id;

    strv_set(env, "JOB_ID", strsep(&task, "."));
    strv_set(env, "SGE_TASK_ID", task ? task : "undefined");
    free(id);
}

/* Grid Engine's TMPDIR is .../JOB.TASK.QUEUE. PBS would have replaced it. */
static bool has_our_tmpdir(void)
{
    const char *tmpdir = getenv("TMPDIR");
    const char *id = getenv("JOB_ID");
    const char *name = tmpdir ? strrchr(tmpdir, '/') : NULL;

    return name && id && text_starts_with(name + 1, id) && name[1 + strlen(id)] == '.' &&
           isdigit((unsigned char)name[2 + strlen(id)]) && access(tmpdir, F_OK) == 0;
}

/* qsub -V carries one scheduler's variables into a job of the other. Both jobs may be running on
 * this host, so the files of one prove nothing. A PE hook has the TMPDIR but not the group. */
static bool is_certain(void)
{
    return has_our_tmpdir() || gespool_has_marked_us();
}

/* The real qrsh describes its own caller in the variables that describe a job's submitter. */
static void describe_caller(const char *host, struct buf *out)
{
    static const char *const names[] = {"HOME", "LOGNAME", "PATH", "SHELL", "TZ", "MAIL"};
    char *here = getcwd(NULL, 0);

    buf_printf(out, "SGE_O_HOST=%s%c", host, 0);
    if (here)
        buf_printf(out, "SGE_O_WORKDIR=%s%c", here, 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);

        if (value && strlen(value) < 10000) /* the longest line that the shepherd reads */
            buf_printf(out, "SGE_O_%s=%s%c", names[i], value, 0);
    }
    free(here);
}

static char *first_file(void)
{
    return gespool_path("config");
}

static char *command_directory(void)
{
    const char *directory = getenv("SGE_BINARY_PATH");

    return directory && *directory ? xstrdup(directory) : NULL;
}

static void add_mpi_variables(struct strv *added)
{
    const char *hosts = getenv("NHOSTS");

    ge_mpienv_add(environ, added);

    /* Never at submission: mpirun fails where the program is missing, as in a container, and a job
     * that gets one host must not notice us. */
    if (hosts && strcmp(hosts, "1") != 0 && !getenv(GE_MPIENV_PRTERUN))
        strv_add(added, GE_MPIENV_PRTERUN "=" PATH_PRTERUN);
}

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

static const char *const job_variables[] = {
    "JOB_ID", "JOB_NAME", "JOB_SCRIPT", "SGE_*", "PE", "NSLOTS", "NHOSTS", "NQUEUES", NULL,
};

const struct scheduler_detect gridengine_detect = {
    .name = "gridengine",
    .find_job = find_job,
    .find_variables = ge_find_variables,
    .is_certain = is_certain,
    .caller_role = ge_caller_role,
    .script_has_ended = gespool_script_has_ended,
    .first_file = first_file,
    .command_directory = command_directory,
    .job_variables = job_variables,
    .host_variables = host_variables,
    .array_variable = "SGE_TASK_ID",
    .pe_variable = "PE",
    .restore_variables = restore_variables,
    .read_given = ge_read_given,
    .add_mpi_variables = add_mpi_variables,
    .describe_caller = describe_caller,
    .tasks_inherit_no_umask = true,
    .daemon_name = "sge_shepherd",
    .add_limits = ge_add_limits,
    .cpu_limit_names = {"s_cpu, times the host's slots", "h_cpu, times the host's slots"},
    .limits_memory_by_host = true, /* h_vmem times the host's slots */
    .create_status_file = ge_create_status_file,
};
