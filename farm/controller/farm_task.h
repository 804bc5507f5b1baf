/* One command of a farm. It is one allocation, for free(). */
#pragma once

#include <sys/queue.h>

#include "farm/controller/task_shape.h"

enum task_outcome {
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,
    OUTCOME_TIMED_OUT,
    OUTCOME_LOST,    /* with its host or its block */
    OUTCOME_STOPPED, /* by a signal to the farm */
    OUTCOME_SKIPPED, /* one that it comes after has not succeeded */
    OUTCOME_CANCELLED,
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
    uint64_t turn;                  /* its place among the tasks of this run, from 1 */
    const struct stated_task *spec; /* NULL for a line of a plain file */
    struct task_shape shape;
    bool is_placed; /* by the packer, since the farm's usual slots do not do for it */
    bool is_cancelled;

    /* Of this attempt. */
    struct task_placement *placement;
    uint64_t serial, sent_at, printed;
    bool noted_running;

    unsigned failures, losses, attempts; /* of those that have ended */
    unsigned times_taken;                /* by other steps of the job, its slots or GPUs */
    enum task_need need;
    const struct host_health *failed_on;
    uint64_t failed_at;
    char command[];
};

TAILQ_HEAD(farm_task_list, farm_task);

int farm_task_priority(const struct farm_task *t);

NEVER_NULL struct farm_task *farm_task_new(const char *command);
void farm_task_free_all(struct farm_task_list *list);

/* As in "task 7 (line 9)" and "task 7 (fit-3, line 9)", by value for use as a printf argument. */
struct task_title {
    char s[320];
};

struct task_title farm_task_title(const struct farm_task *t);

/* The limit at which the scheduler has ended a block. */
struct block_limit {
    bool is_time;
    char text[400]; /* its name and value, and the option that raises it */
};

/* How one attempt ended. */
struct attempt_end {
    enum task_outcome outcome;
    bool again;          /* the task is tried once more */
    const char *host;    /* NULL if the task was not started */
    const char *refusal; /* why, if it has failed for that */
    unsigned status, signal;
    uint64_t began_ms, run_us; /* the first is 0 if it was lost */

    uint64_t cpu_us, max_rss_bytes;

    /* Either may be NULL. */
    const char *last_words; /* of its stderr */
    const struct report *cause;

    const struct block_limit *limit; /* if it was lost to one ... */
    bool had_all; /* ... although no other task, and no late start, took from it */
};
