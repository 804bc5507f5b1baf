/* The tasks that wait, set against the blocks that are there or coming: which block to submit next,
 * and which should make way for it. It does no I/O and reads no clock. */
#pragma once

#include "farm/blocks/block.h"
#include "farm/blocks/refusals.h"

enum {
    BACKLOG_ROWS = 64 /* one bit for each in a block's SERVES */
};

/* Like tasks that wait. */
struct backlog_row {
    struct task_demand demand;
    struct block_need need;
    bool is_usual;    /* they are not placed */
    uint64_t left;    /* of them, for which no block has room now or when it starts */
    unsigned holders; /* blocks that can run one, now or later */
};

/* The most urgent first. Needs that are refused are left out. */
struct backlog {
    struct backlog_row rows[BACKLOG_ROWS];
    size_t count;
    uint64_t usual;                          /* tasks that are not placed */
    uint64_t usual_for_new_blocks, new_room; /* those that need all of a block's time */
};

struct block_need backlog_need(const struct task_shape *s, unsigned slots_each);

/* Lists what waits, as if there were no block. */
void backlog_read(struct backlog *l, const struct farm_core *core, const struct refusals *refusals,
                  uint64_t now);

/* Counts a block that is coming or linked, and sets its SERVES. */
void backlog_offer(struct backlog *l, struct block *k, uint64_t now);

/* The row that the fewest blocks serve, of those that are short of room; or NULL. */
const struct backlog_row *backlog_next(const struct backlog *l);

/* While no block can be added: the one that should make way for a block for ROW, or NULL. */
struct block *backlog_victim(const struct backlog *l, const struct backlog_row *row,
                             const struct block_list *all, const struct block_wish *wish,
                             uint64_t patience, uint64_t now);
