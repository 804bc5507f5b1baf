/* Running one task to its end. The call blocks, so each running task has a thread. That lets it
 * use vfork(), which copies nothing: a file system that hangs holds up that thread alone. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/report.h"
#include "lib/link/farm.h"

struct process {
    const qt_run *run;
    const qt_brief *brief;
    const char *shell, *host;

    /* Gets at most 64 KiB of stream 1 or 2, and may block. */
    void (*printed)(void *arg, unsigned stream, const char *data, size_t len);
    void *arg;

    /* For other threads. PID leads a process group, and is set even before the exec. */
    _Atomic pid_t pid;
    atomic_bool exited;

    bool killed; /* by SIGKILL or SIGTERM, or its status says so of a child */
};

/* The calling thread must have all signals blocked, and the process no handlers. Returns false
 * with FAULT if this host could not start the task. Either way, the caller waits for any PID: until
 * it does, that number is no other process's. */
bool process_run(struct process *p, struct report *fault);
