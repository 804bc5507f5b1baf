#include "pe/placement.h"

#include <stdint.h>
#include <stdlib.h>

#include "lib/util/mem.h"

static void fill_up(const unsigned *capacity, unsigned ranks, unsigned *host_of_rank)
{
    for (unsigned rank = 0, host = 0; rank < ranks; host++)
        for (unsigned used = 0; used < capacity[host] && rank < ranks; used++)
            host_of_rank[rank++] = host;
}

/* Full hosts leave the list, so that one large host among many small ones costs no more. */
static void round_robin(const unsigned *capacity, unsigned hosts, unsigned ranks,
                        unsigned *host_of_rank)
{
    unsigned *open = xcalloc(hosts, sizeof *open);

    for (unsigned host = 0; host < hosts; host++)
        open[host] = host;
    for (unsigned rank = 0, round = 0; rank < ranks; round++) {
        unsigned kept = 0;

        for (unsigned i = 0; i < hosts && rank < ranks; i++) {
            if (capacity[open[i]] > round) {
                host_of_rank[rank++] = open[i];
                open[kept++] = open[i];
            }
        }
        hosts = kept;
    }
    free(open);
}

int placement_make(enum placement_rule rule, const unsigned *capacity, unsigned hosts,
                   unsigned ranks, unsigned *host_of_rank)
{
    uint64_t total = 0;

    for (unsigned host = 0; host < hosts; host++)
        total += capacity[host];
    if (total < ranks)
        return -1;
    if (rule == PLACE_FILL_UP)
        fill_up(capacity, ranks, host_of_rank);
    else if (ranks > 0)
        round_robin(capacity, hosts, ranks, host_of_rank);
    return 0;
}
