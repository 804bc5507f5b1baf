/* A block's calls to its farm: the first, and one after each broken connection.
 *
 * The job script names the farm's addresses and key. The block makes a key of its own, and sends
 * the fingerprint back by a route that only the owner can write to: a file in the farm's private
 * directory if this host shares it, and else the job's own attributes in the scheduler. */
#pragma once

#include "lib/job/job.h"
#include "lib/net/dial.h"

struct block_dial;

struct block_dial_plan {
    unsigned block; /* the farm's number for it */
    struct endpoints farm;
    struct fingerprint farm_key;
    const char *directory;
    const struct job *job;
    const struct settings *settings;
};

struct block_dial_ops {
    void (*connected)(void *arg, struct conn *c);

    /* WHY is NULL if the farm has no more use for the block. */
    void (*failed)(void *arg, const struct report *why);
};

/* Blocks while it hands in the key. What PLAN points to must outlive the caller. */
struct block_dial *block_dial_new(struct loop *loop, const struct block_dial_plan *plan,
                                  const struct block_dial_ops *ops, void *arg, struct error *err);

/* Calls until one of the two callbacks is made. */
void block_dial_call(struct block_dial *c);

/* Accepts NULL. */
void block_dial_free(struct block_dial *c);
