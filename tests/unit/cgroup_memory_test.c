#include "lib/util/cgroup_memory.h"

#include "lib/util/buf.h"
#include "tests/unit/unit.h"

static void note(void *seen, const struct group_memory *m)
{
    buf_printf(seen, "%llu/%llu ", (unsigned long long)m->available, (unsigned long long)m->limit);
}

static const struct {
    const char *groups, *seen;
} cases[] = {
    {"0::/job/task\n", "0/100 700/1000 "},
    {"0::/job\n", "700/1000 "},
    {"0::/job/unlimited\n", "700/1000 "},
    {"0::/\n", ""},
    {"5:cpu:/job/task\n4:memory:/old/task\n0::/\n", "1500/2000 "},
    {"", ""},
};

START_TEST(each_limit_above_us_counts_without_the_cache_of_files)
{
    struct buf seen = {0};

    cgroup_memory_visit(cases[_i].groups, SAMPLES "/cgroups", note, &seen);
    ck_assert_str_eq(buf_str(&seen), cases[_i].seen);
    buf_free(&seen);
}
END_TEST

SUITE(cgroup_memory)
{
    tcase_add_loop_test(tc, each_limit_above_us_counts_without_the_cache_of_files, 0,
                        COUNT_OF(cases));
}
