/* One command that a client launched, with its three streams. It is over as task_life.h says. A
 * rank waits for the work that it has left in the background; a shim's command does not, as with
 * ssh. What is left running then is swept with the job. */
#pragma once

#include "lib/job/child_report.h"
#include "lib/util/descendants.h"
#include "lib/util/softlimits.h"
#include "node/agent/inner_tasks.h"
#include "node/agent/rank_memory.h"
#include "node/agent/spawners.h"
#include "node/agent/taps.h"
#include "node/common/node.h"

struct agent_task;

struct task_spec {
    struct asker owner;
    const char *program; /* as in struct spawn */
    char *const *argv;
    char *const *env;
    const char *cwd;
    const char *fallback_cwd; /* NULL: it is an error if CWD cannot be entered */
    unsigned umask, window;
    unsigned flags; /* of the launch */
    bool wants_input;
    bool outlives_owner; /* as a login does */
    struct softlimits limits;
    struct spawner *spawner; /* NULL: the agent forks it */

    /* For a step of qtether run; otherwise zero. The caller closes EXTRA_FD. */
    bool of_step;
    unsigned step, rank; /* STEP is 0 for a step's helper too */
    unsigned spawned_by;
    int extra_fd;    /* becomes descriptor 3 ... */
    int extra_fd_at; /* ... or this one, if it is not 0 */
    const struct binding *binding;
    struct taps *taps;
    struct rank_memory *memory;
    uint64_t memory_limit; /* 0: none */
    uint64_t mark;         /* for a marked launch; 0: a new one */

    /* Optional. Gets the task's ends of its pipes just before the start, and may keep those of the
     * output and put others in their place. Returns 0 or an errno. */
    int (*divert)(void *arg, int fds[3]);
    void *divert_arg;
};

struct task_ops {
    const struct oom_watch *(*oom_watch)(void *arg);

    /* The host's processes, which the tasks share for this turn of the loop. */
    struct proc_table *(*processes)(void *arg);

    /* Nothing is left to do for the task, and the owner frees it. */
    void (*over)(void *arg);
};

/* The owner gets STARTED, or else EXITED with a report. Returns NULL if that has happened.
 *
 * Without ARGV nothing is started: the task is the processes that bear the mark already, and it is
 * being ended. The owner then gets only EXITED. */
struct agent_task *task_start(struct node *n, const struct task_spec *spec,
                              const struct task_ops *ops, void *arg);
void task_free(struct agent_task *t);

/* Tells OWNER that its task was not started, as R says, and the leader too. */
void task_refuse(struct node *n, const struct asker *owner, const struct report *r);

/* INPUT, CREDIT, SIGNAL, STOP_STDOUT or END_TASK from the owner. It may free T. */
void task_take(struct agent_task *t, const qt_msg *msg);

/* The owner is gone: ends the task's process group, gently at first. For a step or a marked task,
 * it ends all descendants. A login only loses its streams, as under sshd. */
void task_abandon(struct agent_task *t);

/* Signals T if it is a rank of STEP that runs, and returns whether it is. */
bool task_signal_as_rank(struct agent_task *t, unsigned step, int sig);

/* NULL unless it lists tasks of its own. */
struct inner_tasks *task_inner(const struct agent_task *t);

struct task_facts {
    pid_t pid; /* 0 once reaped */
    uint64_t started_at;
    unsigned step, rank;
    const char *command; /* the start of it */
    bool before_exec;    /* still entering its directory or loading its program */
    bool output_blocked; /* the owner is not reading */
    char holders[160];   /* once it is reaped: "sort (pid 12) to close its output" */
};

void task_describe(const struct agent_task *t, struct task_facts *facts);
