/* One process that a client launched, with its three streams. It is over for the client when it
 * has been reaped and its output has been sent; what it left running is swept with the job. */
#pragma once

#include "plugin/agent/node.h"

struct task;

struct task_spec {
    struct asker owner;
    char *const *argv;
    char *const *env;
    const char *cwd;
    const char *fallback_cwd; /* NULL: it is an error if CWD cannot be entered */
    unsigned umask, window;
    bool wants_input;

    /* For a step of qtether run; otherwise zero. The caller closes EXTRA_FD. */
    int extra_fd;              /* becomes descriptor 3 ... */
    int extra_fd_at;           /* ... or this one, if it is not 0 */
    int (*prepare)(void *arg); /* as in struct spawn */
    void *prepare_arg;
};

struct task_ops {
    /* Whether the kernel has just killed something for memory. */
    bool (*memory_ran_out)(void *arg);

    /* Nothing is left to do for the task, and the owner frees it. */
    void (*over)(void *arg);
};

/* Sends the owner STARTED, or else EXITED with a report, and then returns NULL. */
struct task *task_start(struct node *n, const struct task_spec *spec, const struct task_ops *ops,
                        void *arg);
void task_free(struct task *t);

/* Tells OWNER that its task was not started, as R says, and the leader too. */
void task_refuse(struct node *n, const struct asker *owner, const struct report *r);

/* INPUT, CREDIT or SIGNAL from the owner. */
void task_take(struct task *t, const qt_msg *msg);

/* The owner is gone: ends the task's process group, gently at first. */
void task_abandon(struct task *t);

struct task_facts {
    pid_t pid; /* 0 once reaped */
    uint64_t started_at;
    const char *command; /* the start of it */
    bool before_exec;    /* still entering its directory or loading its program */
    bool output_blocked; /* the owner is not reading */
};

void task_describe(const struct task *t, struct task_facts *facts);
