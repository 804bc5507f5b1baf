#include "step/controller/rank_clocks.h"

#include "tests/unit/unit.h"

START_TEST(a_hold_stops_only_its_own_ranks_clock_unless_they_are_coupled)
{
    struct rank_clocks *c = rank_clocks_create(2, 1000);

    rank_clocks_hold(c, 0, HELD_BY_READER, true, 2000);
    ck_assert_uint_eq(rank_clocks_longest(c, false, 5000), 4000);
    ck_assert_uint_eq(rank_clocks_longest(c, true, 5000), 1000);
    rank_clocks_stop(c, 1, 5000);
    ck_assert_uint_eq(rank_clocks_longest(c, false, 6000), 1000);
    rank_clocks_destroy(c);
}
END_TEST

START_TEST(holds_that_overlap_count_once_and_short_ones_not_at_all)
{
    struct rank_clocks *c = rank_clocks_create(1, 0);

    rank_clocks_hold(c, 0, HELD_BY_READER, true, 1000);
    rank_clocks_hold(c, 0, HELD_BY_FIFO, true, 2000);
    rank_clocks_hold(c, 0, HELD_BY_READER, false, 3000);
    rank_clocks_hold(c, 0, HELD_BY_FIFO, false, 4000);
    rank_clocks_hold(c, 0, HELD_BY_FIFO, true, 5000);
    rank_clocks_hold(c, 0, HELD_BY_FIFO, false, 5000 + RANK_HOLD_LEAST_MS - 1);
    ck_assert_uint_eq(rank_clocks_longest(c, _i, 6000), 3000);
    rank_clocks_destroy(c);
}
END_TEST

START_TEST(a_rank_that_has_ended_holds_nobody_up)
{
    struct rank_clocks *c = rank_clocks_create(2, 0);

    rank_clocks_hold(c, 0, HELD_BY_FIFO, true, 0);
    rank_clocks_stop(c, 0, 1000);
    rank_clocks_hold(c, 0, HELD_BY_READER, true, 2000);
    ck_assert_uint_eq(rank_clocks_longest(c, true, 5000), 4000);
    rank_clocks_destroy(c);
}
END_TEST

SUITE(rank_clocks)
{
    tcase_add_test(tc, a_hold_stops_only_its_own_ranks_clock_unless_they_are_coupled);
    tcase_add_loop_test(tc, holds_that_overlap_count_once_and_short_ones_not_at_all, 0, 2);
    tcase_add_test(tc, a_rank_that_has_ended_holds_nobody_up);
}
