/* How much memory tasks with a limit hold: what is resident in all their processes, with a share of
 * each page that several have, and without the cache of files. Reading it can block, so it is not
 * for the event loop. */
#pragma once

#include "lib/util/descendants.h"

enum {
    MEMORY_LIMIT_LOOK_MS = 100
};

/* Set the first two, zero the rest, and keep it from look to look. */
struct memory_use {
    struct lineage lineage;
    uint64_t limit;
    uint64_t peak; /* so far. Under the limit, it may be a tenth off. */

    uint64_t counted_sum, count_at;
};

static inline bool memory_limit_is_passed(const struct memory_use *u)
{
    return u->peak > u->limit;
}

/* Raises the peaks. Returns the ms to the next look, more than MEMORY_LIMIT_LOOK_MS where the user
 * has hundreds of processes. */
unsigned memory_limit_look(struct memory_use *uses, size_t count);
