/* How many of a step's ranks each host takes, given the slots that are free. */
#pragma once

#include <stdbool.h>

#include "pe/placement.h"

struct plan {
    enum placement_rule rule;
    unsigned ranks;
    unsigned hosts;        /* exactly so many hosts, or 0 for as many as the rule takes */
    unsigned slots_each;   /* at least 1 */
    unsigned devices_each; /* for resources.h; plan_fit() looks only at slots */
    bool shares_slots;     /* likewise: it takes only devices */

    /* The most ranks for each host of the allocation. A limit beyond what a host's slots hold
     * oversubscribes it, and then counts only while all its slots are free. */
    const unsigned *limits;
};

/* Sets RANKS_ON for each of the COUNT hosts, which have TOTAL slots of which IDLE are free.
 * Returns false, with RANKS_ON undefined, if the plan does not fit now. */
bool plan_fit(const struct plan *plan, unsigned count, const unsigned *total, const unsigned *idle,
              unsigned *ranks_on);

/* The slots that RANKS ranks take on a host that has TOTAL. */
unsigned plan_slots_taken(const struct plan *plan, unsigned ranks, unsigned total);
