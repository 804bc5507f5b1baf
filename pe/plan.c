#include "pe/plan.h"

#include <stdint.h>
#include <stdlib.h>

#include "lib/util/mem.h"

unsigned plan_slots_taken(const struct plan *plan, unsigned ranks, unsigned total)
{
    return (unsigned)MIN((uint64_t)ranks * plan->slots_each, total);
}

static int roomiest_first(const void *a, const void *b, void *arg)
{
    const unsigned *room = arg;
    unsigned x = *(const unsigned *)a;
    unsigned y = *(const unsigned *)b;

    if (room[x] != room[y])
        return room[x] > room[y] ? -1 : 1;
    return x < y ? -1 : 1;
}

static uint64_t sum_of_first(const unsigned *room, const unsigned *order, unsigned count)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < count; i++)
        sum += room[order[i]];
    return sum;
}

/* Leaves room on PLAN->hosts hosts only: the first ones if they are enough, else the roomiest. */
static bool choose_hosts(const struct plan *plan, unsigned *room, unsigned count)
{
    unsigned *order = xcalloc(count, sizeof *order);
    unsigned usable = 0;

    for (unsigned host = 0; host < count; host++)
        if (room[host])
            order[usable++] = host;
    if (usable > plan->hosts && sum_of_first(room, order, plan->hosts) < plan->ranks)
        qsort_r(order, usable, sizeof *order, roomiest_first, room);
    for (unsigned i = plan->hosts; i < usable; i++)
        room[order[i]] = 0;
    free(order);
    return usable >= plan->hosts;
}

/* Adds RANKS to RANKS_ON by the rule. */
static bool deal(enum placement_rule rule, const unsigned *room, unsigned count, unsigned ranks,
                 unsigned *ranks_on)
{
    unsigned *host_of_rank = xcalloc(ranks + 1, sizeof *host_of_rank);
    bool fits = placement_make(rule, room, count, ranks, host_of_rank) == 0;

    for (unsigned rank = 0; fits && rank < ranks; rank++)
        ranks_on[host_of_rank[rank]]++;
    free(host_of_rank);
    return fits;
}

bool plan_fit(const struct plan *plan, unsigned count, const unsigned *total, const unsigned *idle,
              unsigned *ranks_on)
{
    unsigned *room = xcalloc(count, sizeof *room);
    uint64_t all_room = 0;

    for (unsigned host = 0; host < count; host++) {
        unsigned limit = plan->limits[host];
        bool all_fit = idle[host] >= plan_slots_taken(plan, limit, total[host]);

        room[host] = all_fit ? limit : idle[host] / plan->slots_each;
        all_room += room[host];
    }

    bool fits = all_room >= plan->ranks && plan->hosts <= plan->ranks &&
                (!plan->hosts || choose_hosts(plan, room, count));
    for (unsigned host = 0; fits && host < count; host++) {
        ranks_on[host] = plan->hosts && room[host];
        room[host] -= ranks_on[host];
    }
    fits = fits && deal(plan->rule, room, count, plan->ranks - plan->hosts, ranks_on);
    free(room);
    return fits;
}
