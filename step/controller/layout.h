/* Where each rank of a step runs. Nothing changes it once it is made. */
#pragma once

#include "step/controller/rank_request.h"

struct layout_host {
    const char *name;
    unsigned node;
    unsigned slots; /* that the job has there; with -c, its CPUs */

    unsigned *ranks; /* ascending */
    unsigned rank_count;
};

struct layout_rank {
    unsigned host; /* in the layout */
    unsigned local_rank;
    unsigned program;
};

struct layout {
    unsigned size;
    struct layout_rank *ranks;
    unsigned *by_host; /* the ranks, host after host */

    unsigned host_count; /* only those with ranks, in the allocation's order */
    struct layout_host *hosts;
    bool oversubscribed;

    unsigned spawn; /* its number among the step's, or 0 for the step's own ranks */
};

/* Places R->ranks_on. The names in A are borrowed. */
void layout_make(struct layout *l, const struct run_options *o, const struct allocation *a,
                 const struct rank_request *r);
void layout_free(struct layout *l);

/* The host whose agent is NODE, or NULL. */
const struct layout_host *layout_host_of_node(const struct layout *l, unsigned node);

/* Append "rank 3", "ranks 0-2,7"; "n[1-2]"; and "ranks 0-2,7 on n[1-2]", or "rank 3 of spawn 1 on
 * n2". RANKS ascend. */
void layout_name_ranks(const unsigned *ranks, unsigned count, struct buf *out);
void layout_name_hosts(const struct layout *l, const unsigned *ranks, unsigned count,
                       struct buf *out);
void layout_describe(const struct layout *l, const unsigned *ranks, unsigned count,
                     struct buf *out);
