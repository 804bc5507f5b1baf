#include "step/controller/rank_clocks.h"

#include <stdlib.h>

#include "lib/util/mem.h"

struct rank_clock {
    unsigned holds; /* enum rank_hold bits; in the clock of all, the number of ranks with any */
    bool stopped;
    uint64_t held_since, held_ms;
};

struct rank_clocks {
    uint64_t began;
    unsigned count;
    struct rank_clock own, *all, *ranks; /* ALL is the OWN of the step's first clocks */
};

struct rank_clocks *rank_clocks_create(unsigned ranks, uint64_t now_ms)
{
    struct rank_clocks *c = xcalloc(1, sizeof *c);

    *c = (struct rank_clocks){.began = now_ms, .count = ranks, .all = &c->own};
    c->ranks = xcalloc(ranks, sizeof *c->ranks);
    return c;
}

struct rank_clocks *rank_clocks_branch(struct rank_clocks *first, unsigned ranks)
{
    struct rank_clocks *c = rank_clocks_create(ranks, first->began);

    c->all = first->all;
    return c;
}

void rank_clocks_destroy(struct rank_clocks *c)
{
    free(c->ranks);
    free(c);
}

static uint64_t held_ms(const struct rank_clock *clock, uint64_t now)
{
    uint64_t present = clock->holds ? now - clock->held_since : 0;

    return clock->held_ms + (present >= RANK_HOLD_LEAST_MS ? present : 0);
}

static void set_holds(struct rank_clock *clock, unsigned holds, uint64_t now)
{
    if (!clock->holds)
        clock->held_since = now;
    else if (!holds)
        clock->held_ms = held_ms(clock, now);
    clock->holds = holds;
}

static void set_rank_holds(struct rank_clocks *c, struct rank_clock *clock, unsigned holds,
                           uint64_t now)
{
    set_holds(c->all, c->all->holds + (holds != 0) - (clock->holds != 0), now);
    set_holds(clock, holds, now);
}

void rank_clocks_hold(struct rank_clocks *c, unsigned rank, enum rank_hold why, bool held,
                      uint64_t now_ms)
{
    struct rank_clock *clock = &c->ranks[rank];

    if (!clock->stopped)
        set_rank_holds(c, clock, held ? clock->holds | why : clock->holds & ~why, now_ms);
}

void rank_clocks_stop(struct rank_clocks *c, unsigned rank, uint64_t now_ms)
{
    set_rank_holds(c, &c->ranks[rank], 0, now_ms);
    c->ranks[rank].stopped = true;
}

uint64_t rank_clocks_longest(const struct rank_clocks *c, bool coupled, uint64_t now_ms)
{
    uint64_t longest = 0;

    for (const struct rank_clock *clock = c->ranks; clock < c->ranks + c->count; clock++)
        if (!clock->stopped)
            longest = MAX(longest, now_ms - c->began - held_ms(coupled ? c->all : clock, now_ms));
    return longest;
}
