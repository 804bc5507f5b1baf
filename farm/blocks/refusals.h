/* Which needs a block can be had for, as far as the farm has learnt. It does no I/O and reads no
 * clock. A zeroed one is empty. */
#pragma once

#include "farm/controller/task_shape.h"
#include "plugin/common/block_request.h"

enum {
    REFUSALS_KEPT = 32,
    MISFITS_MAX = 3 /* in a row */
};

struct refusals {
    struct refusal {
        struct block_need need;
        unsigned misfits;
        uint64_t until; /* after which the cluster may have changed */
        struct error why;
    } refused[REFUSALS_KEPT];
    struct block_need granted[REFUSALS_KEPT];
    unsigned next_refused, next_granted;
};

/* Why no block can hold a task of NEED, or NULL. */
const struct error *refusals_find(const struct refusals *r, const struct block_need *need,
                                  uint64_t now);
bool refusals_any(const struct refusals *r, uint64_t now);

/* Each is for NEED and all that are larger. After MISFITS_MAX of the second, they are refused. */
void refusals_add(struct refusals *r, const struct block_need *need, const char *why, uint64_t now);
void refusals_add_misfit(struct refusals *r, const struct block_need *need, const char *why,
                         uint64_t now);

/* A block has come that holds a task of NEED. */
void refusals_forgive(struct refusals *r, const struct block_need *need);

/* The scheduler would take a block for NEED. */
void refusals_add_grant(struct refusals *r, const struct block_need *need);
bool refusals_has_grant(const struct refusals *r, const struct block_need *need);

/* Says in ERR that a task of shape S is refused because of WHY. Returns -1. */
int refusals_explain(const struct task_shape *s, const char *why, struct error *err);
