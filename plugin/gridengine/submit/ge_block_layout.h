/* The -pe and -l with which a block holds tasks of one need. Does no I/O. */
#pragma once

#include "plugin/common/block_request.h"
#include "plugin/gridengine/submit/ge_cluster.h"

/* Set the first two, and zero or fill in the rest. */
struct ge_block_site {
    const struct block_wish *wish;
    const struct block_need *need;

    struct ge_cluster cluster;  /* with every PE that the wish allows */
    struct ge_request defaults; /* from the default files */
    struct ge_request given;    /* from the wish's arguments */
    struct strv load_values;    /* consumables of which no host has a stock */
};

struct ge_block_size {
    const char *pe;   /* NULL for a block of one slot */
    bool spans;       /* it may have several hosts ... */
    unsigned exactly; /* ... with so many slots on each, or 0 */

    unsigned tasks;
    unsigned ranks_a_host; /* to ask for where the PE leaves that open */
    bool tight;            /* with no memory to spare */

    int merit; /* private */
};

/* Sets *SIZES, which the caller frees, to a block of TASKS tasks under each PE that may do, the
 * best first. Returns how many, and says why in ERR if that is 0. */
size_t ge_block_candidates(const struct ge_block_site *site, unsigned tasks,
                           struct ge_block_size **sizes, struct error *err);

/* Makes SIZE ask for less, unless that would no longer hold a task. */
bool ge_block_shrink(const struct ge_block_site *site, struct ge_block_size *size);

/* Appends to R's arguments, and sets all else in it but the system and the time. */
int ge_block_lay_out(const struct ge_block_site *site, const struct ge_block_size *size,
                     struct block_request *r, struct error *err);

/* Appends the arguments of a serial job that has the GPUs and memory of one rank, or of all where
 * they are counted for the job. */
void ge_block_one_rank(const struct ge_block_site *site, struct strv *args);

/* The most GPUs that any queue's complex_values have for a host, or 0. */
double ge_block_gpus_of_queues(const struct ge_block_site *site);

/* Appends the consumables for memory that a block may ask for. */
void ge_block_list_consumed(const struct ge_block_site *site, struct strv *names);

void ge_block_site_free(struct ge_block_site *site);
