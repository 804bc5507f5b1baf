/* What each block asks of the scheduler, fitted to what the scheduler can grant. Making one blocks.
 */
#pragma once

#include "farm/controller/farm_options.h"
#include "plugin/common/batch.h"

struct block_request {
    const struct batch_system *system;
    struct strv args; /* for qsub, without the script */
    uint64_t time_ms;
    unsigned slots;
    bool can_avoid_hosts;
};

/* Says on stderr what it had to change or choose. Free O either way. */
int block_request_make(struct block_request *o, const struct farm_options *options,
                       struct error *err);
void block_request_free(struct block_request *o);

/* Appends the arguments for one block, which should rather not get the hosts in AVOID. */
void block_request_arguments(const struct block_request *o, const struct strv *avoid,
                             struct strv *args);

/* For block_request_make(). Each lowers TIME_MS where it must, and adds to ARGS. */
int block_request_fit_gridengine(struct block_request *o, const struct farm_options *options,
                                 struct error *err);
int block_request_fit_pbs(struct block_request *o, const struct farm_options *options,
                          struct error *err);

/* Whether ARGS have -l with the resource NAME. */
bool block_request_names_resource(char *const *args, const char *name);
