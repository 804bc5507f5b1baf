/* Whether a Grid Engine cluster can ever run a parallel job. Does no I/O.
 *
 * Every figure used is an upper bound: load, access lists, quotas and the state of queues can only
 * take away. So a job that fails here cannot run, while one that passes may still wait. */
#pragma once

#include "plugin/gridengine/submit/ge_cluster.h"

/* A zeroed one is empty. */
struct ge_verdict {
    struct strv obstacles; /* why no PE can run the job; none if one may */
    struct strv warnings;
    bool doubtful;           /* the obstacles rest on a name that we may have misread */
    bool loose;              /* the job may span hosts on which Grid Engine starts no task for it */
    bool kernel_execs;       /* every queue that it can get runs the script by its #! line */
    uint64_t most_on_a_host; /* slots, under any PE that can run it */
};

/* A queue whose host groups have not been read is left out. */
void ge_check(const struct ge_cluster *cluster, const struct ge_request *request,
              struct ge_verdict *verdict);

/* Leaves VERDICT empty. */
void ge_verdict_free(struct ge_verdict *verdict);
