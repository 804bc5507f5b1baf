/* The inside of blocks.h: blocks.c decides, scheduler_calls.c asks the scheduler and takes its
 * answers, and pool.c makes the changes that both need. */
#pragma once

#include "farm/blocks/backlog.h"
#include "farm/blocks/block_listener.h"
#include "plugin/common/block_request.h"

struct blocks {
    struct farm_core *core;
    const struct block_wish *wish;
    const struct block_request *usual; /* or NULL */
    struct refusals refusals;
    struct block_listener *block_listener;
    struct block_list all;
    unsigned count, last_number;
    struct work *call;
    bool closing;

    uint64_t submit_at, looked_at, look_every;
    bool wants_tags, inquiring, inquiry_sent, unanswered;
    struct error last_unanswered;
    struct strv lost_hosts; /* each has cost a block already */

    unsigned failures;
    struct error last_failure;
    struct block_need suspect; /* if the scheduler may have objected to that; or zeroed */
    bool failed;
};

uint64_t pool_now(const struct blocks *b);

/* NULL if there is none. */
struct block *pool_find(const struct blocks *b, unsigned number);

void pool_enter(struct blocks *b, struct block *k, enum block_phase phase);

/* Each loses the block's tasks, and the second frees it. */
void pool_drop_farm_job(struct block *k);
void pool_forget(struct blocks *b, struct block *k);

/* After a change, the scheduler is asked soon, and then less and less often. */
void pool_look_soon(struct blocks *b);

/* Tells of a block that was not submitted or did no work, and puts off the next one. */
void pool_count_failure(struct blocks *b, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* After such a failure, if it was the scheduler that would not take or start K. */
void pool_suspect_need(struct blocks *b, const struct block *k);

/* No block can be had for NEED. If that is the usual one, the farm cannot go on. */
void pool_refuse(struct blocks *b, const struct block_need *need, const char *why);

/* For a block that has a job. WHY may be empty. */
void pool_tell_loss(struct blocks *b, const struct block *k, const char *how, const char *why);

/* One call is under way at a time. The last returns false if no block is due to be deleted. */
void scheduler_calls_submit(struct blocks *b, const struct backlog_row *row);
void scheduler_calls_check(struct blocks *b, const struct backlog_row *row);
void scheduler_calls_look(struct blocks *b, uint64_t now);
bool scheduler_calls_remove(struct blocks *b, uint64_t now);
