/* What the user asked of a farm. Text is borrowed from the arguments; times are in ms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct farm_options {
    const char *taskfile, *local_hosts;

    unsigned slots_each, retries, halt; /* HALT 0: never */
    uint64_t timeout;                   /* 0: none */
    const char *shell, *output, *error;
    int64_t min_free; /* bytes; negative for the default */

    const char *journal, *joblog;
    bool resume, accept_changes, accept_move, quiet;
    uint64_t stall, progress; /* PROGRESS 0: at growing intervals */

    bool submit;
    const char *scheduler, *pe;
    unsigned max_blocks, block_slots;
    uint64_t block_time, task_time, idle_timeout; /* TASK_TIME 0: learn it */
    char *const *qsub_args;                       /* ends with NULL */
};
