/* A local job is known by a variable of ours: ID/HOST/OUTER, where OUTER is the id of the
 * scheduler's job around it, if any. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/text.h"
#include "plugin/common/mpienv.h"
#include "plugin/scheduler.h"

char *job_local_value(const struct job *job)
{
    struct job outer;

    job_of_scheduler(&outer);
    return xasprintf("%s/%s/%s", job->id, job->local_host, outer.id);
}

static bool find_job(struct job *job)
{
    const char *value = getenv(JOB_LOCAL_VARIABLE);
    struct job outer;

    if (!value)
        return false;
    job_of_scheduler(&outer);

    char *copy = xstrdup(value);
    char *rest = copy;
    const char *id = strsep(&rest, "/");
    const char *host = strsep(&rest, "/");
    bool valid = rest && !strcmp(rest, outer.id) && text_starts_with(id, "local-");

    if (valid) {
        *job = (struct job){.scheduler = SCHEDULER_LOCAL};
        snprintf(job->id, sizeof job->id, "%s", id);
        snprintf(job->local_host, sizeof job->local_host, "%s", host);
    }
    free(copy);
    return valid;
}

static void add_mpi_variables(struct strv *added)
{
    mpienv_add(environ, added);
}

const struct scheduler_detect local_detect = {
    .name = "local",
    .find_job = find_job,
    .add_mpi_variables = add_mpi_variables,
};
