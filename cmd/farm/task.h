/* One command of a farm. It is one allocation, for free(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

enum outcome {
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,
    OUTCOME_TIMED_OUT,
    OUTCOME_LOST,    /* with its host or its block */
    OUTCOME_STOPPED, /* by a signal to the farm */
    OUTCOMES
};

struct task {
    TAILQ_ENTRY(task) entry;
    uint64_t id, line, hash;
    unsigned failures, losses, attempts; /* of those that have ended */
    uint64_t sent_at, printed;           /* of this attempt */

    /* For conduct.c. */
    struct standing *blames; /* the host on which it last failed at once */
    uint64_t failed_at, order;
    unsigned status;
    bool is_probe;
    bool alone; /* it may be what kills its hosts, so it gets one to itself */

    char command[];
};

TAILQ_HEAD(tasks, task);

/* How one attempt ended. */
struct ending {
    enum outcome outcome;
    bool again;   /* the task is tried once more */
    bool expired; /* it was lost since its block's time was up */
    const char *host;
    unsigned status, signal;
    uint64_t began_ms, run_us; /* 0 if it was lost */
};
