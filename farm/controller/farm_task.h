/* One command of a farm. It is one allocation, for free(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

enum task_outcome {
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,
    OUTCOME_TIMED_OUT,
    OUTCOME_LOST,    /* with its host or its block */
    OUTCOME_STOPPED, /* by a signal to the farm */
    OUTCOMES
};

/* What a task's next attempt must have. */
enum task_need {
    NEED_NOTHING,
    NEED_OWN_HOST,  /* it may be what kills its hosts */
    NEED_NEW_BLOCK, /* its last one's time ran out */
    NEEDS
};

struct farm_task {
    TAILQ_ENTRY(farm_task) entry;
    uint64_t id, line, hash;
    unsigned failures, losses, attempts; /* of those that have ended */
    uint64_t sent_at, printed;           /* of this attempt */
    bool noted_running;                  /* likewise */
    enum task_need need;
    const struct host_health *failed_on;
    uint64_t failed_at;
    char command[];
};

TAILQ_HEAD(farm_task_list, farm_task);

/* The limit at which the scheduler has ended a block. */
struct block_limit {
    bool is_time;
    char text[400]; /* its name and value, and the option that raises it */
};

/* How one attempt ended. */
struct attempt_end {
    enum task_outcome outcome;
    bool again; /* the task is tried once more */
    const char *host;
    unsigned status, signal;
    uint64_t began_ms, run_us; /* the first is 0 if it was lost */

    uint64_t cpu_us, max_rss_bytes;

    /* Either may be NULL. */
    const char *last_words; /* of its stderr */
    const struct report *cause;

    const struct block_limit *limit; /* if it was lost to one ... */
    bool had_all; /* ... although no other task, and no late start, took from it */
};
