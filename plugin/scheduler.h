/* All that the leader and the agents need to know of a scheduler. */
#pragma once

#include "lib/util/error.h"
#include "pe/allocation.h"
#include "plugin/common/starter.h"

#define NO_PLACE UINT32_MAX

/* What the leader learns before its loop starts. */
struct grant {
    struct allocation *allocation;
    char rule[32];          /* "round_robin", "fill_up", or empty */
    unsigned extra_tasks;   /* a host takes this many of the scheduler's tasks beyond its slots */
    bool takes_no_tasks;    /* the scheduler would refuse every agent */
    bool has_site_wrappers; /* the site's rsh or ssh starts tasks, without coming by us */
    bool no_master_task;    /* a task on the master host would be refused, or get other cores */
    bool lacks_stop_hook;

    /* Optional, and freed by the leader: the number by which the scheduler starts a task on each
     * host. The master's is NO_PLACE if the scheduler cannot start one there. */
    unsigned *places;
    unsigned execd_port; /* where a second host can probe Grid Engine; else 0 */
};

/* How the scheduler itself would start a command on this host. */
struct task_recipe {
    struct strv env;
    char *starter;              /* a program of the site's that is given the words, or NULL */
    struct strv before_starter; /* in place of what that program has already made of ENV */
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

    /* Optional. Likewise, those of the whole job to which each of the scheduler's own tasks gets
     * another value. */
    const char *const *task_variables;
    bool tmpdir_leads_path;

    /* Optional. Corrects RECIPE, whose ENV is the agent's own. May block. */
    void (*amend_recipe)(struct task_recipe *recipe);

    /* What a job's processes start is stopped and killed with them, wherever it has gone. */
    bool signals_whole_job;
};

const struct scheduler *scheduler_of(enum scheduler_kind kind);
