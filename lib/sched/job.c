#include "lib/sched/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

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

/* A task of qrsh -inherit has its spool directory inside the job's: active_jobs/42.1/1.n2 */
static bool is_parallel_task(const char *spool)
{
    const char *job_directory = spool ? strstr(spool, "/active_jobs/") : NULL;
    const char *below = job_directory ? strchr(job_directory + strlen("/active_jobs/"), '/') : NULL;

    return below && below[1];
}

static bool gridengine_job(struct job *job)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    uint64_t id;
    uint64_t task;

    /* JOB_ID alone is too common a name to go by. */
    if (!number_from("JOB_ID", &id) || (!spool && !getenv("PE_HOSTFILE")))
        return false;
    *job = (struct job){.scheduler = SCHEDULER_GRIDENGINE, .may_lead = !is_parallel_task(spool)};
    if (number_from("SGE_TASK_ID", &task))
        snprintf(job->id, sizeof job->id, "%u.%u", (unsigned)id, (unsigned)task);
    else
        snprintf(job->id, sizeof job->id, "%u", (unsigned)id);
    return true;
}

static bool scheduler_job(struct job *job)
{
    *job = (struct job){0};
    return gridengine_job(job);
}

/* ID/HOST/OUTER, where OUTER is the id of the scheduler's job around it, if any. */
char *job_local_value(const struct job *job)
{
    struct job outer;

    scheduler_job(&outer);
    return xasprintf("%s/%s/%s", job->id, job->local_host, outer.id);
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
