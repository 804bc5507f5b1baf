/* Which host each rank runs on. */
#pragma once

enum placement_rule {
    PLACE_FILL_UP,
    PLACE_ROUND_ROBIN
};

/* Sets HOST_OF_RANK[0..RANKS), where host I takes at most CAPACITY[I] ranks. Returns -1, and sets
 * nothing, if they do not fit. */
int placement_make(enum placement_rule rule, const unsigned *capacity, unsigned hosts,
                   unsigned ranks, unsigned *host_of_rank);
