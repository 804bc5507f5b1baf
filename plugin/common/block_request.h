/* What each block of a farm asks of the scheduler, fitted to what the scheduler can grant. */
#pragma once

#include "plugin/common/submit.h"

/* What the user asked for. */
struct block_wish {
    const char *scheduler; /* NULL for this host's */
    const char *pe;        /* or NULL */
    char *const *args;     /* for qsub; ends with NULL */
    unsigned slots, slots_each;
    uint64_t time_ms, task_ms; /* TASK_MS 0: not known */
    bool quiet;
};

struct block_request {
    const struct scheduler_submit *system;
    struct strv args; /* for qsub, without the script */
    uint64_t time_ms;
    unsigned slots;
};

/* Blocks, and says on stderr what it had to change or choose. Free R either way. */
int block_request_make(struct block_request *r, const struct block_wish *wish, struct error *err);
void block_request_free(struct block_request *r);

/* Appends the arguments for one block, which should rather not get the hosts in AVOID. */
void block_request_arguments(const struct block_request *r, const struct strv *avoid,
                             struct strv *args);

/* Of a block's time, this much at the end is left to the scheduler and to clocks that differ. */
uint64_t block_margin_ms(uint64_t time_ms);

/* Whether ARGS have -l with the resource NAME. */
bool block_request_names_resource(char *const *args, const char *name);
