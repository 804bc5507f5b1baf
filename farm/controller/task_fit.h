/* Where a task of some shape fits, by what each host has to spare. */
#pragma once

#include "farm/controller/dispatch_host.h"

/* What the task may use of H. Returns false if it may not go there at all. */
typedef bool host_spare(void *arg, const struct dispatch_host *h, struct host_amounts *spare);

/* With memory that is not known as plenty. */
struct host_amounts task_fit_capacity(const struct dispatch_host *h);

/* ... and GPUs likewise. */
struct host_amounts task_fit_hoped_for(const struct dispatch_host *h);

/* What its tasks take, of which each usual one has SLOTS_EACH. */
struct host_amounts task_fit_busy(const struct dispatch_host *h, unsigned slots_each);

/* A without B, or nothing of what B has more of. */
struct host_amounts task_fit_less(struct host_amounts a, struct host_amounts b);

/* Adds what RANKS of that shape take, or gives it back for a negative number. */
void task_fit_add(struct host_amounts *sum, const struct task_shape *s, int64_t ranks);
void task_fit_add_usual(struct host_amounts *sum, uint64_t slots);

uint64_t task_fit_ranks(const struct task_shape *s, struct host_amounts spare);

/* For free(), or NULL. It is the host that is left with the least, if one can hold the task, so
 * that large gaps stay large. Otherwise the ranks fill up the hosts of one job. */
struct task_placement *task_fit_find(const struct dispatch_host_list *hosts,
                                     const struct task_shape *s, host_spare *spare, void *arg,
                                     uint64_t now);
