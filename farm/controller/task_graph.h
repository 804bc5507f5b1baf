/* The names of a farm's tasks, and which comes after which. It does no I/O. A zeroed graph is
 * empty. */
#pragma once

#include "farm/controller/stated_task.h"
#include "lib/util/hashmap.h"

struct task_graph {
    struct stated_task **tasks; /* in the order in which they came */
    size_t count;

    /* The rest is private. */
    size_t size;
    struct hashmap by_name, by_file;
    struct buf edges;
};

/* Takes S, unless another task has its name or writes one of its files. */
int task_graph_add(struct task_graph *g, struct stated_task *s, struct error *err);

/* Frees the tasks from number COUNT on, which no edge may lead to. */
void task_graph_cut(struct task_graph *g, size_t count);
void task_graph_free(struct task_graph *g);

/* NULL if there is none. */
struct stated_task *task_graph_find(const struct task_graph *g, const char *name);

/* The tasks from number FIRST on, each behind all that it comes after, for free(). Returns NULL for
 * an unknown name or a cycle, with the task that is *AT_FAULT. */
struct stated_task **task_graph_sort(struct task_graph *g, size_t first,
                                     const struct stated_task **at_fault, struct error *err);

/* Each of the tasks that S comes after, and then NULL. *NAME starts as S->after. */
struct stated_task *task_graph_next_parent(const struct task_graph *g, const char **name);

void task_graph_join(struct task_graph *g, struct stated_task *parent, struct stated_task *child);

/* Each of the tasks that were joined to S, and then NULL. *EDGE starts as S->first_edge. */
struct stated_task *task_graph_next_child(const struct task_graph *g, uint32_t *edge);
