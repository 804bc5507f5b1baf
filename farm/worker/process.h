/* Starting one task and passing on its output. The calls block, so each running task has a thread.
 * That lets it use vfork(), which copies nothing: a file system that hangs holds up that thread
 * alone. The thread must have all signals blocked, and the process no handlers. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "farm/worker/outfile.h"
#include "farm/worker/task_command.h"
#include "lib/job/report.h"
#include "lib/wire/farm.h"

/* Set the first group, and zero the rest. */
struct process {
    const qt_run *run;
    const qt_brief *brief;
    const struct shell *shell;
    const char *host;
    uint64_t mark; /* as in descendants.h */

    /* Gets at most 64 KiB of stream 1 or 2, and may block. */
    void (*printed)(void *arg, unsigned stream, const char *data, size_t len);
    void *arg;

    /* For other threads. PID leads a process group, and is set even before the exec. */
    _Atomic pid_t pid;
    atomic_bool exited;
    atomic_bool on_file;    /* the thread is in a call on one of FILES */
    _Atomic ino_t pipes[2]; /* once it has exited, those that another process holds open */
    atomic_bool swept;     /* set it when all its processes are gone, to wait for no other writer */
    atomic_bool cancelled; /* set it to keep the task from starting after it was stuck on a file */

    struct outfile files[2]; /* of stdout and stderr */
    unsigned failure;        /* if not 0, the task's status; its stderr says why */
    bool killed;             /* by SIGKILL or SIGTERM, or its status says so of a child */
};

/* Returns when the first process has exited and the last writer has closed its output; or false
 * with FAULT if this host could not start the task. Either way, the caller closes the files and
 * waits for any PID: until it does, that number is no other process's. */
bool process_run(struct process *p, struct report *fault);

void process_close_files(struct process *p);
