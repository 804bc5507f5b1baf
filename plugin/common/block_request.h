/* What each block asks of the scheduler, fitted to what the scheduler can grant. Making one blocks.
 */
#pragma once

#include "cmd/farm/farm_options.h"
#include "plugin/common/batch.h"

struct order {
    const struct batch_system *system;
    struct strv args; /* for qsub, without the script */
    uint64_t time_ms;
    unsigned slots;
    bool can_avoid_hosts;
};

/* Says on stderr what it had to change or choose. Free O either way. */
int order_make(struct order *o, const struct farm_options *options, struct error *err);
void order_free(struct order *o);

/* Appends the arguments for one block, which should rather not get the hosts in AVOID. */
void order_arguments(const struct order *o, const struct strv *avoid, struct strv *args);

/* For order_make(). Each lowers TIME_MS where it must, and adds to ARGS. */
int order_fit_gridengine(struct order *o, const struct farm_options *options, struct error *err);
int order_fit_pbs(struct order *o, const struct farm_options *options, struct error *err);

/* Whether ARGS have -l with the resource NAME. */
bool order_names_resource(char *const *args, const char *name);
