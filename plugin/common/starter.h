/* The start facet of a scheduler: all that the leader and the agents need to know of it.
 *
 * A starter is how an agent first gets onto a host. It makes one attempt to run a command there.
 * Retries, the deadline and the keys belong to its caller, agent_start.c. */
#pragma once

#include "lib/job/report.h"
#include "lib/job/settings.h"
#include "lib/util/loop.h"
#include "pe/allocation.h"
#include "plugin/common/probe.h"
#include "plugin/scheduler.h"

/* What one node's attempts share. It is zeroed until the scheduler's code puts something in. */
struct starter_state {
    void *data;
    void (*free)(void *data);
};

/* Once no attempt is left, and before the loop is freed. */
static inline void starter_state_free(struct starter_state *state)
{
    if (state->data)
        state->free(state->data);
}

/* Everything here stays valid until the attempt is freed. */
struct start_request {
    struct loop *loop;
    struct starter_state *state;
    void *owner; /* the node's, for a starter that its role supplies */
    const struct job *job;
    const struct settings *settings;
    const char *from; /* this host, as the allocation names it */
    const char *host;
    unsigned place;    /* from struct grant */
    char *const *argv; /* the keeper's command: no secret, and under 900 bytes */
    unsigned attempt;  /* from 1 */
};

/* None is called from inside start(). Any may free the attempt. */
struct start_events {
    /* The command's stdout and stderr: lines for agent_start.c, or a shell's complaint. */
    void (*output)(void *arg, const char *data, size_t len);

    /* Something is wrong, but this attempt may yet succeed. Shown at once, and the final report
     * if nothing better follows before the deadline. */
    void (*trouble)(void *arg, const struct report *r);

    /* The last event, if the command was not run or it cannot be told whether it was. RETRY says
     * that another attempt is safe and that the cause can pass. Ignored once the agent has linked.
     */
    void (*failed)(void *arg, const struct report *r, bool retry);

    /* The last event otherwise: the scheduler's task is over, with this status as in a shell. */
    void (*ended)(void *arg, int status);
};

struct starter {
    /* Returns the attempt. */
    void *(*start)(const struct start_request *request, const struct start_events *events,
                   void *arg);

    /* Optional: the agent has linked, so the first hop may be let go where that is safe. The last
     * event is still wanted: the end of the job waits a little for it. */
    void (*linked)(void *attempt);

    /* At any time. It must not do what would make the scheduler kill the job. */
    void (*free)(void *attempt);
};

#define NO_PLACE UINT32_MAX

/* What the leader learns before its loop starts. */
struct grant {
    /* Set beforehand. */
    const char *local_hosts;             /* what --local-hosts asks for, or NULL */
    struct starter_state *starter_state; /* the leader's */

    struct allocation *allocation;
    char rule[32];           /* "round_robin", "fill_up", or empty */
    unsigned extra_tasks;    /* a host takes this many of the scheduler's tasks beyond its slots */
    bool takes_no_tasks;     /* the scheduler would refuse every agent */
    bool has_site_wrappers;  /* the site's rsh or ssh starts tasks, without coming by us */
    bool no_master_task;     /* a task on the master host could be refused, or get less */
    bool only_master_starts; /* no other host can ask for a task, so there is no tree */
    bool lacks_stop_hook;

    /* All that a slave's agent starts shares one slot's memory. Each task of the scheduler's would
     * have as much. */
    bool agent_has_one_slot;
    bool script_has_one_slot; /* the same on the master host */

    /* Optional, and freed by the leader: the number by which the scheduler starts a task on each
     * host. The master's is NO_PLACE if the scheduler cannot start one there. */
    unsigned *places;
    unsigned probe_port; /* where a second host can probe the scheduler's daemon; else 0 */
    bool probe_tls;
};

/* How the scheduler itself would start a command on this host. */
struct task_recipe {
    struct strv env;
    char *starter;              /* a program of the site's that is given the words, or NULL */
    struct strv before_starter; /* in place of what that program has already made of ENV */
};

struct scheduler_start {
    /* In the leader; may block. */
    int (*read_grant)(const struct job *job, struct grant *grant, struct error *err);

    /* The job script's process, 0 if it has not started, or -1 if the job is over. On a thread. */
    pid_t (*find_script)(void);

    const struct end_reader *end_reader;       /* optional; see conclusion.h */
    const struct device_reader *device_reader; /* optional; see device_reader.h */
    const struct starter *starter;

    /* Optional: how a second host looks at the daemon that has the grant's PROBE_PORT. */
    probe_start_fn *probe;
    const char *daemon;

    /* Optional, for job_variable_is_listed(). Variables of the whole job to which each of the
     * scheduler's own tasks gets another value. */
    const char *const *task_variables;

    /* Optional. Likewise, those that a command keeps when it is run as sshd would. */
    const char *const *login_variables;
    bool tmpdir_leads_path;
    bool tasks_need_only_launch_shims; /* PATH_LAUNCH_SHIMS, and not all of PATH_SHIMS */

    /* Optional. Corrects RECIPE, whose ENV is the agent's own. May block. */
    void (*amend_recipe)(struct task_recipe *recipe);

    /* What a job's processes start is stopped and killed with them, wherever it has gone. */
    bool signals_whole_job;

    /* A job ends by the killing of its sessions. A spawner would die in its client's, and leave
     * behind what had left by setsid. */
    bool kills_by_session;
};
