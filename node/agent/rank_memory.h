/* Looks at the memory of the ranks that have a limit, off the loop, and only while there are any.
 */
#pragma once

#include "lib/util/loop.h"
#include "lib/util/memory_limit.h"

struct rank_memory;
struct watched_rank;

struct watched_rank_ops {
    struct memory_use (*describe)(void *arg);

    /* It may not call rank_memory_forget(). */
    void (*seen)(void *arg, const struct memory_use *use);
};

struct rank_memory *rank_memory_new(struct loop *loop);

/* Once all are forgotten. */
void rank_memory_free(struct rank_memory *m);

struct watched_rank *rank_memory_watch(struct rank_memory *m, const struct watched_rank_ops *ops,
                                       void *arg);

/* Accepts NULL. */
void rank_memory_forget(struct watched_rank *w);
