/* Says why, when no task has started or ended for a while. */
#pragma once

#include "farm/blocks/blocks.h"

/* Set the first two, and zero the rest. */
struct stall {
    struct farm_core *core;
    struct blocks *blocks; /* or NULL */

    uint64_t quiet_since, looked_at, asked_at, told_at;
    bool asking;
    unsigned told; /* the kinds of reason that were last given */
};

/* Several times a second. */
void stall_tick(struct stall *s);
