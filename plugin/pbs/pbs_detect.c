/* What a process can learn of the PBS job around it. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/proc.h"
#include "lib/util/text.h"
#include "plugin/common/given.h"
#include "plugin/pbs/nodefile.h"
#include "plugin/pbs/pbs_mpienv.h"
#include "plugin/pbs/pbsconf.h"

static bool find_job(struct job *job)
{
    const char *id = getenv("PBS_JOBID");
    uint64_t node;

    /* Other schedulers set PBS_JOBID for old scripts, but have no task manager. */
    if (!id || !isdigit((unsigned char)*id) || strchr(id, '/') || !getenv("PBS_JOBCOOKIE"))
        return false;
    *job = (struct job){.scheduler = SCHEDULER_PBS,
                        .may_lead = job_variable_number("PBS_NODENUM", &node) && node == 0};
    snprintf(job->id, sizeof job->id, "%s", id);
    return true;
}

/* PBS gives its own procedures no variables of the job's, but sudo -E does. */
static enum caller_role caller_role(void)
{
    const char *tmpdir = getenv("TMPDIR");
    struct stat st;
    bool anothers = tmpdir && getenv("PBS_JOBID") && text_starts_with(basename(tmpdir), "pbs.") &&
                    stat(tmpdir, &st) == 0 && (st.st_uid != getuid() || st.st_uid != geteuid());

    return anothers ? CALLER_STRANGER : CALLER_ORDINARY;
}

static char *first_file(void)
{
    const char *path = getenv("PBS_NODEFILE");

    return path ? xstrdup(path) : NULL;
}

static char *command_directory(void)
{
    char *exec = pbs_setting("PBS_EXEC");
    char *directory = exec ? xasprintf("%s/bin", exec) : NULL;

    free(exec);
    return directory;
}

/* The highest of our ancestors in JOB: the login shell that runs the script, or the job's command.
 * A session would not do, since the script can start others. */
static pid_t find_first_process(const struct job *job)
{
    struct proc_state state;
    pid_t first = getpid();

    for (pid_t pid = getppid(); pid > 1 && proc_state(pid, &state); pid = state.parent) {
        struct strv env = {0};

        given_read_process(pid, "environ", &env);

        const char *id = strv_get(env.v, "PBS_JOBID");
        first = id && !strcmp(id, job->id) ? pid : first;
        strv_free(&env);
    }
    return first;
}

/* That process may have exported and then replaced itself. PBS sets these two alike. */
static void read_given(const struct job *job, bool may_ask, struct strv *given)
{
    pid_t keeper = given_find_keeper();

    (void)may_ask;
    given_read_process(keeper ? keeper : find_first_process(job), "environ", given);

    const char *cpus = strv_get(given->v, "NCPUS");
    if (cpus)
        strv_set(given, "OMP_NUM_THREADS", cpus);
}

/* What is wrong with the node file is for the first launch to say. An MPI on one host needs
 * nothing, unless qsub -V brought another job's node file. */
static void add_mpi_variables(struct strv *added)
{
    const char *path = getenv("PBS_NODEFILE");
    struct error ignored;
    struct nodefile *nf = path ? nodefile_read(path, &ignored) : NULL;

    if (!nf || !nodefile_is_this_host_alone(nf) || getenv(MPIENV_OPEN_MPI_HOSTFILE))
        pbs_mpienv_add(environ, path, nf, added);
    nodefile_destroy(nf);
}

/* pbs_mom sets these from the job's resources, soft and hard alike, and leaves no record of it. */
static bool may_have_set_limit(int resource)
{
    struct rlimit64 own;

    return (resource == RLIMIT_AS || resource == RLIMIT_RSS || resource == RLIMIT_DATA ||
            resource == RLIMIT_CPU || resource == RLIMIT_FSIZE) &&
           getrlimit64(resource, &own) == 0 && own.rlim_cur == own.rlim_max;
}

static const char *const job_variables[] = {"PBS_*", NULL};

static const char *const host_variables[] = {
    "NCPUS",        "PBS_CONF_FILE", "PBS_GPUFILE", "PBS_JOBDIR",   "PBS_MOMPORT",
    "PBS_NODEFILE", "PBS_NODENUM",   "PBS_TASKNUM", "PBS_VNODENUM", NULL,
};

const struct scheduler_detect pbs_detect = {
    .name = "pbs",
    .find_job = find_job,
    .caller_role = caller_role,
    .first_file = first_file,
    .command_directory = command_directory,
    .job_variables = job_variables,
    .host_variables = host_variables,
    .array_variable = "PBS_ARRAY_INDEX",
    .read_given = read_given,
    .add_mpi_variables = add_mpi_variables,
    .daemon_name = "pbs_mom",
    .may_have_set_limit = may_have_set_limit,
    .cpu_limit_names = {"cput or pcput", "cput or pcput"},
};
