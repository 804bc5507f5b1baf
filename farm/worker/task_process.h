/* Starting one task and passing on its output. The calls block, so each running task has a thread,
 * and a file system that hangs holds up that thread alone. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "farm/worker/outfile.h"
#include "farm/worker/task_command.h"
#include "farm/worker/task_cores.h"
#include "lib/job/report.h"
#include "lib/util/spawn.h"
#include "lib/wire/farm.h"

/* Each may block. */
struct task_process_ops {
    /* Gets at most 64 KiB of stream 1 or 2. */
    void (*printed)(void *arg, unsigned stream, const char *data, size_t len);

    /* Around a call that may wait for the reader of a FIFO. */
    void (*held)(void *arg, bool held);

    /* Its files are open, and it is about to start. */
    void (*opened)(void *arg);

    /* Its first process has ended, and is to be reaped. */
    void (*exited)(void *arg);
};

/* Set the first group, and zero the rest. */
struct task_process {
    const qt_run *run;
    const qt_brief *brief;
    const struct task_shell *shell;
    const char *host;
    struct task_cores *cores;
    unsigned slot;
    bool has_chosen_threads; /* the farm's user has */
    uint64_t timeout_ms;
    uint64_t mark; /* as in descendants.h */
    const struct task_process_ops *ops;
    void *arg;

    /* For other threads. */
    struct spawn_ids ids;
    atomic_bool on_file;    /* the thread is in a call on one of FILES */
    _Atomic ino_t pipes[2]; /* once it has exited, those that another process holds open */
    atomic_bool given_up;   /* set it to wait for no other writer, or not to start it at all */

    bool exited;
    struct outfile files[2]; /* of stdout and stderr */
    bool to_fifo[2];         /* known only if it has a time limit */
    unsigned failure;        /* if not 0, the task's status; its stderr says why */
    bool merged;             /* stderr goes to the file of stdout */
    char stderr_end[QT_LAST_WORDS_MAX + 1];
};

/* Returns when the first process has exited and the last writer has closed its output; or false
 * with FAULT if this host could not start the task. Either way, the caller closes the files. */
bool task_process_run(struct task_process *p, struct report *fault);

void task_process_close_files(struct task_process *p);

/* The end of what it wrote to stderr. */
const char *task_process_last_words(const struct task_process *p);
