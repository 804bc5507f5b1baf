/* The pool of blocks: as many as the backlog needs and shaped for it, replaced when they end,
 * released when idle.
 *
 * A block's link says whether it lives. The scheduler is asked only about those that have none, and
 * a question that fails changes nothing. */
#pragma once

#include "farm/controller/farm_job.h"
#include "plugin/common/block_request.h"

struct blocks;

/* Blocks. USUAL is the block for tasks that are not placed, or NULL to shape those too. Both must
 * outlive the pool. */
struct blocks *blocks_new(struct farm_core *core, const struct block_wish *wish,
                          const struct block_request *usual, struct error *err);

/* Names any job that is left. Accepts NULL. */
void blocks_free(struct blocks *b);

/* Several times a second. Unless WANTED, no block is submitted. */
void blocks_tend(struct blocks *b, bool wanted);

/* Why the farm cannot go on, or NULL. */
const struct error *blocks_failure(const struct blocks *b);

/* Releases every block, which blocks_tend() sees through. */
void blocks_close(struct blocks *b);
bool blocks_closed(const struct blocks *b);

/* Asks the scheduler why blocks wait; then TELL gets a line for each that does not work. */
void blocks_inquire(struct blocks *b);
bool blocks_inquiring(const struct blocks *b);
void blocks_explain(const struct blocks *b, void (*tell)(void *arg, const char *line), void *arg);
