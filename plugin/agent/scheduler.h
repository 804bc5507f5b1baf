/* All that the leader and the agents need to know of a scheduler. */
#pragma once

#include "lib/base/error.h"
#include "pe/allocation.h"
#include "plugin/agent/starter.h"

#define NO_PLACE UINT32_MAX

/* What the leader learns before its loop starts. */
struct grant {
    struct allocation *allocation;
    char rule[32];        /* "round_robin", "fill_up", or empty */
    unsigned extra_tasks; /* a host takes this many of the scheduler's tasks beyond its slots */
    bool takes_no_tasks;  /* the scheduler would refuse every agent */

    /* Optional, and freed by the leader: the number by which the scheduler starts a task on each
     * host. The master's is NO_PLACE if the scheduler cannot start one there. */
    unsigned *places;
    unsigned execd_port; /* where a second host can probe Grid Engine; else 0 */
};

struct scheduler {
    /* In the leader; may block. */
    int (*read_grant)(const struct job *job, struct grant *grant, struct error *err);

    /* The job script's process, 0 if it has not started, or -1 if the job is over. On a thread. */
    pid_t (*find_script)(void);

    const struct starter *starter;

    /* Variables that stay the target host's own, beside those common to all schedulers. A name
     * that ends in '*' is a prefix. The list ends with NULL. */
    const char *const *host_variables;

    /* What a job's processes start is stopped and killed with them, wherever it has gone. */
    bool signals_whole_job;
};

const struct scheduler *scheduler_of(enum scheduler_kind kind);
