/* Which tasks of the graph may start, which wait for others, and which never will. It does no I/O.
 */
#pragma once

#include "farm/controller/task_graph.h"
#include "farm/controller/task_register.h"
#include "lib/util/heap.h"

enum ready_queue {
    QUEUE_USUAL,  /* they need the farm's usual slots, and no more */
    QUEUE_PLACED, /* any other */
    QUEUE_DROPPED,
    QUEUES
};

/* The owner adds to GRAPH, sets TURNS, and may read the rest. */
struct task_readiness {
    struct task_graph graph;
    uint64_t turns; /* that were given out */

    struct task_register *reg;
    struct heap queues[QUEUES]; /* of specs */
    uint64_t blocked, done_before;
    bool needs_gpus, needs_memory;
    struct buf by_id;
};

void task_readiness_init(struct task_readiness *r, struct task_register *reg);
void task_readiness_free(struct task_readiness *r);

/* For the graph's tasks from number FIRST on, which have their ids. A success in the register
 * stands only if none that the task comes after has run since, or is to run. Fails as
 * task_graph_sort() does, and has changed nothing then. */
int task_readiness_admit(struct task_readiness *r, size_t first,
                         const struct stated_task **at_fault, struct error *err);

/* NULL for an id that is not of the graph. */
struct stated_task *task_readiness_spec(const struct task_readiness *r, uint64_t id);

/* The most urgent, for free(); or NULL. */
struct farm_task *task_readiness_take(struct task_readiness *r, enum ready_queue queue);

/* Also for a task that is not of the graph. */
void task_readiness_ended(struct task_readiness *r, uint64_t id, enum task_outcome outcome);

/* Moves those of IDS that were not taken to QUEUE_DROPPED. MARKED has each id that has not ended.
 */
void task_readiness_drop(struct task_readiness *r, const uint64_t *ids, size_t count,
                         const struct hashmap *marked);
