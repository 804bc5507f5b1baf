/* For how long each rank of a step has run, without the time for which we kept it from writing.
 * This does no I/O and reads no clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    RANK_HOLD_LEAST_MS = 100 /* a shorter wait is the pace of any output that is passed on */
};

enum rank_hold {
    HELD_BY_READER = 1, /* of our stdout or stderr */
    HELD_BY_FIFO = 2    /* of --output or --error */
};

struct rank_clocks;

struct rank_clocks *rank_clocks_create(unsigned ranks, uint64_t now_ms);

/* For spawned ranks, which are coupled to those of FIRST and have run as long. FIRST outlives them.
 */
struct rank_clocks *rank_clocks_branch(struct rank_clocks *first, unsigned ranks);
void rank_clocks_destroy(struct rank_clocks *c);

/* Begins or ends a hold. Saying the same twice does no harm. */
void rank_clocks_hold(struct rank_clocks *c, unsigned rank, enum rank_hold why, bool held,
                      uint64_t now_ms);

/* RANK has ended, and counts no more. */
void rank_clocks_stop(struct rank_clocks *c, unsigned rank, uint64_t now_ms);

/* The most that a rank which has not ended has run. Ranks that are COUPLED wait for each other, so
 * a hold of one is a hold of all. */
uint64_t rank_clocks_longest(const struct rank_clocks *c, bool coupled, uint64_t now_ms);
