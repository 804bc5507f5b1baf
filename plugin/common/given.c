#include "plugin/common/given.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/proc.h"
#include "plugin/gridengine/gespool.h"

static void add_from_process(pid_t pid, const char *file, struct strv *words)
{
    struct buf packed = {0};

    if (pid > 0 && proc_read(pid, file, &packed) && packed.len)
        strv_unpack(words, packed.data, packed.len);
    buf_free(&packed);
}

/* The scheduler's task that we run under, if it is one of ours, or 0. */
static pid_t find_keeper(void)
{
    struct proc_state state;

    for (pid_t pid = getppid(); pid > 1 && proc_state(pid, &state); pid = state.parent)
        if (!strcmp(state.name, "qtether-keeper"))
            return pid;
    return 0;
}

static bool runs_script(pid_t pid, const char *script, const char *starter)
{
    struct strv words = {0};

    add_from_process(pid, "cmdline", &words);

    bool runs = strv_has(&words, script) && !strv_has(&words, starter);
    strv_free(&words);
    return runs;
}

/* The process that STARTER made of the script, or 0. One that has gone on to exec another program
 * will not do, since its first environment has the script's exports. */
static pid_t find_started_script(const char *starter)
{
    const char *script = getenv("JOB_SCRIPT");
    pid_t first = (pid_t)gespool_number("job_pid");
    pid_t found = 0;
    struct proc_state state;

    if (!script || (first && runs_script(first, script, starter)))
        return script ? first : 0;
    for (pid_t pid = getpid(); pid > 1 && pid != first && proc_state(pid, &state);) {
        if (runs_script(pid, script, starter))
            found = pid;
        pid = state.parent;
    }
    return found;
}

static void read_gridengine(struct strv *given)
{
    char *starter = gespool_starter_method();

    gespool_read("environment", given);
    if (starter)
        add_from_process(gespool_is_of_task() ? find_keeper() : find_started_script(starter),
                         "environ", given);
    free(starter);
}

/* The highest of our ancestors in JOB: the login shell that runs the script, or the job's command.
 * A session would not do, since the script can start others. */
static pid_t find_first_process(const struct job *job)
{
    struct proc_state state;
    pid_t first = getpid();

    for (pid_t pid = getppid(); pid > 1 && proc_state(pid, &state); pid = state.parent) {
        struct strv env = {0};

        add_from_process(pid, "environ", &env);

        const char *id = strv_get(env.v, "PBS_JOBID");
        first = id && !strcmp(id, job->id) ? pid : first;
        strv_free(&env);
    }
    return first;
}

/* That process may have exported and then replaced itself. PBS sets these two alike. */
static void read_pbs(const struct job *job, struct strv *given)
{
    pid_t keeper = find_keeper();

    add_from_process(keeper ? keeper : find_first_process(job), "environ", given);

    const char *cpus = strv_get(given->v, "NCPUS");
    if (cpus)
        strv_set(given, "OMP_NUM_THREADS", cpus);
}

static void read_given(const struct job *job, struct strv *given)
{
    char name[256] = "";

    gethostname(name, sizeof name - 1);
    strv_addf(given, "HOST=%s", name); /* by csh */
    if (job->scheduler == SCHEDULER_GRIDENGINE)
        read_gridengine(given);
    else if (job->scheduler == SCHEDULER_PBS)
        read_pbs(job, given);
    strv_sort(given);
}

void given_sort(const struct job *job, struct buf *environment, struct buf *unchanged)
{
    static struct strv given;
    struct buf changed = {0};

    if (!environment->len)
        return;
    if (!given.count)
        read_given(job, &given);
    for (size_t at = 0; at < environment->len;) {
        const char *entry = environment->data + at;
        size_t size = strnlen(entry, environment->len - at) + 1;

        if (size > environment->len - at)
            break;
        buf_add(strv_sorted_has(&given, entry) ? unchanged : &changed, entry, size);
        at += size;
    }
    buf_free(environment);
    *environment = changed;
}
