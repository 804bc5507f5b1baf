/* A host as the dispatcher and its packer see it. */
#pragma once

#include "farm/controller/host_health.h"

enum host_state {
    HOST_STARTING,
    HOST_READY,
    HOST_RESTING, /* under memory pressure */
    HOST_DOWN
};

struct host_amounts {
    uint64_t slots, gpus, memory;
    uint64_t places; /* one for each rank */
};

/* The owner allocates it, sets the first group, and may read the second. The hosts of a job are
 * added one after the other. */
struct dispatch_host {
    const char *name;
    const void *job;
    unsigned task_slots;  /* the usual tasks that it runs at once; at least 1 */
    unsigned slots, gpus; /* GPUS may change until HAS_TOLD_GPUS */
    unsigned cpus;        /* if more than SLOTS, a rank takes one slot and its CPUs of these */
    bool has_told_gpus;
    bool is_for_gpus;         /* it takes no task that has none */
    uint64_t memory;          /* 0 until it is known */
    uint64_t ends_at;         /* when its block's time is up, or NEVER */
    uint64_t new_until;       /* a task that starts by then has all of that time */
    bool closed, unreachable; /* either keeps new tasks away, and may change at any time */

    enum host_state state;
    struct host_health *health;
    unsigned count;             /* of the tasks that were sent to it, or have ranks on it */
    unsigned usual;             /* of those: not placed. Those beyond TASK_SLOTS wait there */
    struct host_amounts placed; /* what the others take */
    bool has_ended_task;        /* a task has ended on it */

    /* The rest is private. */
    struct farm_task_list tasks;
    uint64_t usual_us;
    TAILQ_ENTRY(dispatch_host) in_all, in_to_fill;
    bool to_fill;
    bool is_sole;      /* its one task is to have it alone */
    uint64_t taken_at; /* when other steps of the job last had what a task needed; or 0 */
    struct host_amounts earmarked, older;
};

TAILQ_HEAD(dispatch_host_list, dispatch_host);

/* Of a placed task. The first host runs it, or the controller of its step. */
struct task_placement {
    unsigned count;
    struct placed_ranks {
        struct dispatch_host *host;
        unsigned ranks;
    } on[];
};
