#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pe/placement.h"
#include "plugin/gridengine/hostfile.h"
#include "tests/unit/unit.h"

static struct error err;

static struct allocation *parse(const char *text)
{
    struct allocation *a = hostfile_parse(text, strlen(text), "hosts", &err);

    ck_assert_msg(a, "%s", err.text);
    return a;
}

static const char *const same_files[] = {
    "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\na 2 extra.q@a UNDEFINED\n",
    "a 4 all.q@a <NULL>\nb 1 all.q@b <nullptr>\n",
    "a 4 all.q@a 0,0:0,1:1,0\nb 1 all.q@b 0,0 and more\n",
    "a 4 all.q@a UNDEFINED\r\nb 1 all.q@b UNDEFINED\r\n",
    "a 4 all.q@a UNDEFINED\rb 1 all.q@b UNDEFINED\r",
    "\357\273\277a 4 all.q@a\nb 1 all.q@b\n",
    "\n  a\t4\tall.q@a \n \t\r\n\nb   1",
    "a 3\r\nb 1\r\nA. 1\r\nb 0\r\n",
};

START_TEST(every_form_of_a_host_file_reads_the_same)
{
    struct allocation *a = parse(same_files[_i]);

    ck_assert_uint_eq(allocation_hosts(a), 2);
    ck_assert_str_eq(allocation_name(a, 0), "a");
    ck_assert_uint_eq(allocation_slots(a, 0), 4);
    ck_assert_str_eq(allocation_name(a, 1), "b");
    ck_assert_uint_eq(allocation_slots(a, 1), 1);
    allocation_destroy(a);
}
END_TEST

static const struct {
    const char *text, *said;
} bad_files[] = {
    {"", "hosts:1: expected a host name and a number of slots, found none"},
    {"a 1\r\n\r\nb\r\n", "hosts:3: expected a host name and a number of slots, found one word"},
    {"a 1\nb two q\n", "hosts:2: expected a number of slots after the host name, found \"two\""},
    {"a -1", "hosts:1: expected a number of slots after the host name, found \"-1\""},
    {"a 4294967296", "hosts:1: expected a number of slots after the host name"},
    {"a 4294967295\na 1", "hosts:2: expected at most 4294967295 slots on a"},
    {"-oProxyCommand 1", "hosts:1: expected a host name, which cannot start with '-'"},
    {"a;b 1", "hosts:1: expected a host name, which cannot hold ';'"},
    {"a\033b 1", "hosts:1: expected a host name, which cannot hold the byte 0x1b"},
};

START_TEST(a_bad_host_file_names_the_line_and_what_was_expected)
{
    const char *text = bad_files[_i].text;

    ck_assert_ptr_null(hostfile_parse(text, strlen(text), "hosts", &err));
    ck_assert_msg(strstr(err.text, bad_files[_i].said), "got: %s", err.text);
}
END_TEST

START_TEST(a_nul_byte_or_a_missing_file_is_an_error)
{
    ck_assert_ptr_null(hostfile_parse("a 1\nb\0 1\n", 9, "hosts", &err));
    ck_assert_str_eq(err.text, "hosts:2: expected text, found a NUL byte");
    ck_assert_ptr_null(hostfile_read("/nonexistent/pe_hostfile", &err));
    ck_assert_ptr_nonnull(strstr(err.text, "/nonexistent/pe_hostfile"));
}
END_TEST

static const char mixed_hosts[] = "w.1.example.org 1\nw.2.example.org 1\nNode3.example.org 1\n"
                                  "28 1\n10.0.0.5 1\nn2 1\nn2.ib 1\n";

static const struct {
    const char *name;
    int host;
} names[] = {
    {"w.1.example.org", 0},
    {"W.2.EXAMPLE.ORG.", 1},
    {"w.2", 1},
    {"w", HOST_AMBIGUOUS},
    {"w.3.example.org", HOST_NOT_GRANTED},
    {"node3", 2},
    {"node", HOST_NOT_GRANTED},
    {"node3.elsewhere.org", HOST_NOT_GRANTED},
    {"28", 3},
    {"28.example.org", 3},
    {"28.0.0.1", HOST_NOT_GRANTED},
    {"0.0.0.28", HOST_NOT_GRANTED},
    {"10.0.0.5", 4},
    {"10", HOST_NOT_GRANTED},
    {"10.0.0.5.example.org", HOST_NOT_GRANTED},
    {"n2", 5},
    {"n2.example.org", 5},
    {"n2.ib.example.org", 6},
    {"n20", HOST_NOT_GRANTED},
    {"", HOST_NOT_GRANTED},
    {".", HOST_NOT_GRANTED},
};

START_TEST(a_name_means_one_host_or_none)
{
    struct allocation *a = parse(mixed_hosts);
    int host = allocation_find(a, names[_i].name, &err);

    ck_assert_msg(host == names[_i].host, "\"%s\" gave %d", names[_i].name, host);
    allocation_destroy(a);
}
END_TEST

START_TEST(a_refusal_lists_the_hosts)
{
    struct allocation *a = parse("w.1.org 1\nweb 1\nw.2.org 1\n");

    allocation_find(a, "W", &err);
    ck_assert_str_eq(err.text, "the name is ambiguous in this job; it could mean w.1.org, w.2.org");
    allocation_find(a, "x", &err);
    ck_assert_str_eq(err.text,
                     "the host is not in this job, which was granted w.1.org, web, w.2.org");
    allocation_destroy(a);
}
END_TEST

START_TEST(the_largest_allocation_finds_every_host)
{
    struct allocation *a = allocation_create();
    char name[64];

    for (unsigned i = 0; i < ALLOCATION_HOSTS_MAX; i++) {
        snprintf(name, sizeof name, "n%u.example.org", i);
        if (allocation_add(a, name, 1, &err) < 0)
            ck_abort_msg("%s", err.text);
    }
    for (int i = 0; i < ALLOCATION_HOSTS_MAX; i++) {
        snprintf(name, sizeof name, "N%d", i);
        if (allocation_find(a, name, &err) != i)
            ck_abort_msg("%s is not host %d", name, i);
    }
    ck_assert_int_eq(allocation_add(a, "another", 1, &err), -1);
    ck_assert_int_eq(allocation_find(a, "another", &err), HOST_NOT_GRANTED);
    ck_assert_ptr_nonnull(strstr(err.text, " more"));
    allocation_destroy(a);
}
END_TEST

START_TEST(the_two_rules_on_uneven_hosts)
{
    static const unsigned capacity[] = {3, 0, 1, 2};
    static const unsigned filled[] = {0, 0, 0, 2, 3};
    static const unsigned dealt[] = {0, 2, 3, 0, 3};
    static const unsigned huge[] = {UINT_MAX, 2};
    unsigned got[5];

    ck_assert_int_eq(placement_make(PLACE_FILL_UP, capacity, 4, 5, got), 0);
    ck_assert_mem_eq(got, filled, sizeof got);
    ck_assert_int_eq(placement_make(PLACE_ROUND_ROBIN, capacity, 4, 5, got), 0);
    ck_assert_mem_eq(got, dealt, sizeof got);
    ck_assert_int_eq(placement_make(PLACE_FILL_UP, huge, 2, 5, got), 0);
}
END_TEST

enum {
    HOSTS = 12,
    SLOTS = 6
};

/* fill_up passes over only full hosts. round_robin gives a host its Kth rank only when every
 * earlier host with room has K, and every later one K - 1. */
static bool may_take(enum placement_rule rule, const unsigned *capacity, const unsigned *used,
                     unsigned hosts, unsigned host)
{
    if (host >= hosts || used[host] == capacity[host])
        return false;
    for (unsigned other = 0; other < hosts; other++) {
        if (used[other] == capacity[other])
            continue;
        if (rule == PLACE_FILL_UP ? other < host : used[other] < used[host] + (other < host))
            return false;
    }
    return true;
}

static bool random_placement_holds(enum placement_rule rule, unsigned seed)
{
    unsigned capacity[HOSTS];
    unsigned used[HOSTS] = {0};
    unsigned got[HOSTS * SLOTS + 3];
    unsigned hosts = (unsigned)rand_r(&seed) % (HOSTS + 1);
    unsigned total = 0;

    for (unsigned i = 0; i < hosts; i++)
        total += capacity[i] = (unsigned)rand_r(&seed) % (SLOTS + 1);

    unsigned ranks = (unsigned)rand_r(&seed) % (total + 3);

    memset(got, 0xff, sizeof got);
    if (placement_make(rule, capacity, hosts, ranks, got) < 0)
        return ranks > total && got[0] == UINT_MAX;
    for (unsigned rank = 0; rank < ranks; used[got[rank++]]++)
        if (!may_take(rule, capacity, used, hosts, got[rank]))
            return false;
    return got[ranks] == UINT_MAX;
}

START_TEST(random_placements_keep_their_rule)
{
    for (unsigned seed = 1; seed <= 5000; seed++)
        if (!random_placement_holds((enum placement_rule)_i, seed))
            ck_abort_msg("seed %u", seed);
}
END_TEST

SUITE(pe)
{
    tcase_add_loop_test(tc, every_form_of_a_host_file_reads_the_same, 0, COUNT_OF(same_files));
    tcase_add_loop_test(tc, a_bad_host_file_names_the_line_and_what_was_expected, 0,
                        COUNT_OF(bad_files));
    tcase_add_test(tc, a_nul_byte_or_a_missing_file_is_an_error);
    tcase_add_loop_test(tc, a_name_means_one_host_or_none, 0, COUNT_OF(names));
    tcase_add_test(tc, a_refusal_lists_the_hosts);
    tcase_add_test(tc, the_largest_allocation_finds_every_host);
    tcase_add_test(tc, the_two_rules_on_uneven_hosts);
    tcase_add_loop_test(tc, random_placements_keep_their_rule, PLACE_FILL_UP,
                        PLACE_ROUND_ROBIN + 1);
}
