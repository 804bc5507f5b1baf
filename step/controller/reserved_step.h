/* How a farm's gateway hands a qtether run the slots and devices that it has taken for a task. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"

struct reserved_step {
    unsigned number; /* the leader's; 0 for a step that takes its own slots */
    uint64_t mark;   /* for the ranks, as in descendants.h */
    uint64_t memory_each;
    bool shares_slots;
};

/* Appends the variable that says it, with its NUL. */
void reserved_step_pack(const struct reserved_step *r, struct buf *out);

/* Reads that variable and removes it, so that no rank has it. */
struct reserved_step reserved_step_take(void);
