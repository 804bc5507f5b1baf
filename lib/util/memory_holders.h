/* How near the descendants of a process are to their limit on memory, and which rank or task of
 * them holds the most. Reading it can block, so it is not for the event loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct memory_holders {
    /* By whichever limit is nearest, which may be one on address space. ALLOWED is 0 without any.
     */
    uint64_t total, allowed;

    /* Set only if TOTAL is at least half of that. */
    char holder[96]; /* "rank 3 of step 2 (solver)" */
    uint64_t held;
};

void memory_holders_take(pid_t root, struct memory_holders *m);
