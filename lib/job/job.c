#include "lib/job/job.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/text.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/pbs/torque.h"

const char *scheduler_name(enum scheduler_kind kind)
{
    static const char *const names[SCHEDULER_COUNT] = {"local", "gridengine", "pbs"};

    return (unsigned)kind < SCHEDULER_COUNT ? names[kind] : "unknown";
}

static bool number_from(const char *variable, uint64_t *value)
{
    const char *text = getenv(variable);

    return text && text_uint(text, UINT32_MAX, value);
}

/* An array's first task and a plain job have the same name in the spool. */
static bool is_first_of_array(void)
{
    struct strv config = {0};
    uint64_t number;
    bool has_range = number_from("SGE_TASK_FIRST", &number);

    if (has_range || number_from("SGE_TASK_ID", &number))
        gespool_read("config", &config);

    const char *task = strv_get(config.v, "ja_task_id");
    bool is_array = task ? strcmp(task, "0") != 0 : has_range;

    strv_free(&config);
    return is_array;
}

/* Scripts use JOB_ID and SGE_TASK_ID for their own ends, so the spool's name comes first. TASK is 0
 * in a job that is no array. */
static bool gridengine_numbers(uint64_t *id, uint64_t *task)
{
    if (gespool_job(id, task)) {
        if (*task == 1 && !is_first_of_array())
            *task = 0;
        return true;
    }
    if (!number_from("SGE_TASK_ID", task))
        *task = 0;

    /* JOB_ID alone is too common a name to go by. */
    return number_from("JOB_ID", id) && (getenv("SGE_JOB_SPOOL_DIR") || getenv("PE_HOSTFILE"));
}

static bool gridengine_job(struct job *job)
{
    uint64_t id;
    uint64_t task;

    if (!gridengine_numbers(&id, &task))
        return false;
    *job = (struct job){.scheduler = SCHEDULER_GRIDENGINE, .may_lead = !gespool_is_of_task()};
    if (task)
        snprintf(job->id, sizeof job->id, "%u.%u", (unsigned)id, (unsigned)task);
    else
        snprintf(job->id, sizeof job->id, "%u", (unsigned)id);
    return true;
}

void job_restore_variables(const struct job *job, struct strv *env)
{
    if (job->scheduler != SCHEDULER_GRIDENGINE)
        return;

    char *id = xstrdup(job->id);
    char *task = id;

    strv_set(env, "JOB_ID", strsep(&task, "."));
    strv_set(env, "SGE_TASK_ID", task ? task : "undefined");
    free(id);
}

static bool pbs_job(struct job *job)
{
    const char *id = getenv("PBS_JOBID");
    uint64_t node;

    /* Other schedulers set PBS_JOBID for old scripts, but have no task manager. */
    if (!id || !isdigit((unsigned char)*id) || strchr(id, '/') || !getenv("PBS_JOBCOOKIE"))
        return false;
    *job = (struct job){.scheduler = SCHEDULER_PBS,
                        .may_lead = number_from("PBS_NODENUM", &node) && node == 0,
                        .unsupported = torque_runs_job() ? TORQUE_UNSUPPORTED : NULL};
    snprintf(job->id, sizeof job->id, "%s", id);
    return true;
}

/* Grid Engine's TMPDIR is .../JOB.TASK.QUEUE. PBS would have replaced it. */
static bool has_gridengine_tmpdir(void)
{
    const char *tmpdir = getenv("TMPDIR");
    const char *id = getenv("JOB_ID");
    const char *name = tmpdir ? strrchr(tmpdir, '/') : NULL;

    return name && id && text_starts_with(name + 1, id) && name[1 + strlen(id)] == '.' &&
           isdigit((unsigned char)name[2 + strlen(id)]) && access(tmpdir, F_OK) == 0;
}

/* qsub -V carries one scheduler's variables into a job of the other. Both jobs may be running on
 * this host, so the files of one prove nothing. A PE hook has the TMPDIR but not the group. */
static bool gridengine_is_ours(void)
{
    return has_gridengine_tmpdir() || gespool_has_marked_us();
}

static bool scheduler_job(struct job *job)
{
    struct job pbs;

    *job = (struct job){0};

    bool gridengine = gridengine_job(job);
    if (!pbs_job(&pbs) || (gridengine && gridengine_is_ours()))
        return gridengine;
    *job = pbs;
    return true;
}

/* ID/HOST/OUTER, where OUTER is the id of the scheduler's job around it, if any. */
char *job_local_value(const struct job *job)
{
    struct job outer;

    scheduler_job(&outer);
    return xasprintf("%s/%s/%s", job->id, job->local_host, outer.id);
}

int job_local_hosts(const char *spec, uint64_t *hosts, uint64_t *slots, struct error *err)
{
    char *copy = xstrdup(spec);
    char *rest = copy;
    bool valid = text_uint(strsep(&rest, "x"), UINT32_MAX, hosts) &&
                 text_uint(rest ? rest : "1", UINT32_MAX, slots) && *hosts && *slots;

    free(copy);
    return valid ? 0
                 : error_set(err, "--local-hosts takes HOSTS[xSLOTS], such as 4x2, not '%s'", spec);
}

static bool local_job(struct job *job, const char *value, const char *outer_id)
{
    char *copy = xstrdup(value);
    char *rest = copy;
    const char *id = strsep(&rest, "/");
    const char *host = strsep(&rest, "/");
    bool valid = rest && !strcmp(rest, outer_id) && text_starts_with(id, "local-");

    if (valid) {
        *job = (struct job){.scheduler = SCHEDULER_LOCAL};
        snprintf(job->id, sizeof job->id, "%s", id);
        snprintf(job->local_host, sizeof job->local_host, "%s", host);
    }
    free(copy);
    return valid;
}

bool job_from_environment(struct job *job)
{
    const char *local = getenv(JOB_LOCAL_VARIABLE);
    bool scheduled = scheduler_job(job);

    return (local && local_job(job, local, job->id)) || scheduled;
}
