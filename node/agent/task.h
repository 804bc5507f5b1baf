/* One command that a client launched, with its three streams. It is over for the client when its
 * first process has been reaped, the last writer has closed its output, and all of that has been
 * sent. What it left running without its output is swept with the job. */
#pragma once

#include "lib/util/descendants.h"
#include "lib/util/softlimits.h"
#include "node/agent/spawners.h"
#include "node/common/node.h"

struct task;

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
    struct softlimits limits;
    struct spawner *spawner; /* NULL: the agent forks it */

    /* For a step of qtether run; otherwise zero. The caller closes EXTRA_FD. */
    bool of_step;
    int extra_fd;    /* becomes descriptor 3 ... */
    int extra_fd_at; /* ... or this one, if it is not 0 */
    const struct binding *binding;
};

struct task_ops {
    /* Whether the kernel has just killed something for memory. */
    bool (*memory_ran_out)(void *arg);

    /* The host's processes, which the tasks share for this turn of the loop. */
    struct proc_table *(*processes)(void *arg);

    /* Nothing is left to do for the task, and the owner frees it. */
    void (*over)(void *arg);
};

/* The owner gets STARTED, or else EXITED with a report. Returns NULL if that has happened. */
struct task *task_start(struct node *n, const struct task_spec *spec, const struct task_ops *ops,
                        void *arg);
void task_free(struct task *t);

/* Tells OWNER that its task was not started, as R says, and the leader too. */
void task_refuse(struct node *n, const struct asker *owner, const struct report *r);

/* INPUT, CREDIT, SIGNAL, STOP_STDOUT or END_TASK from the owner. It may free T. */
void task_take(struct task *t, const qt_msg *msg);

/* The owner is gone: ends the task's process group, gently at first. For a step or a marked task,
 * it ends all descendants. A login only loses its streams, as under sshd. */
void task_abandon(struct task *t);

struct task_facts {
    pid_t pid; /* 0 once reaped */
    uint64_t started_at;
    const char *command; /* the start of it */
    bool before_exec;    /* still entering its directory or loading its program */
    bool output_blocked; /* the owner is not reading */
    char holders[160];   /* once it is reaped: "sort (pid 12) to close its output" */
};

void task_describe(const struct task *t, struct task_facts *facts);
