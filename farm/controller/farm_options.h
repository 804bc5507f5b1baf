/* What the user asked of a farm. Text is borrowed from the arguments; times are in ms. */
#pragma once

#include "farm/controller/task_shape.h"

enum task_format {
    FORMAT_BY_NAME,
    FORMAT_PLAIN,
    FORMAT_JSONL
};

struct farm_options {
    const char *taskfile; /* NULL: it has only the tasks that are added */
    const char *local_hosts;
    enum task_format format;
    bool is_graph; /* as opposed to plain lines */
    bool dry_run, detach, keep_open, keep_order, tag;

    struct task_shape defaults;
    unsigned slots_each;    /* of a usual task: one that shares slots, and needs nothing else */
    unsigned retries, halt; /* HALT 0: never */
    uint64_t timeout;       /* 0: none */
    const char *shell, *output, *error;
    int64_t min_free; /* bytes; negative for the default */

    const char *journal, *joblog;
    bool resume, accept_changes, accept_move, quiet;
    uint64_t stall, progress; /* PROGRESS 0: at growing intervals */

    bool submit;
    const char *scheduler, *pe;
    unsigned max_blocks, block_slots;
    bool limits_block_slots, limits_block_time;   /* they were given, and no task may raise them */
    uint64_t block_time, task_time, idle_timeout; /* TASK_TIME 0: learn it */
    char *const *qsub_args;                       /* ends with NULL */
};
