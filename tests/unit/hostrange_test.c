#include <stdlib.h>
#include <string.h>

#include "lib/job/hostrange.h"
#include "lib/job/reportset.h"
#include "tests/unit/unit.h"

static const struct {
    const char *names, *range;
} shortened[] = {
    {"", ""},
    {"n7 n7", "n7"},
    {"n10 n9 n45 n8 n3", "n[3,8-10,45]"},
    {"n08 n09 n10 n099 n100", "n[08-10,099-100]"},
    {"n9 n01 n010", "n[9,01,010]"},
    {"n2.site2.org n1.site2.org n1 login", "login,n1,n[1-2].site2.org"},
    {"r1n1-ib r1n2-ib r2n1-ib", "r1n[1-2]-ib,r2n1-ib"},
    {"10.0.0.2 10.0.0.1", "10.0.0.[1-2]"},
    {"n12345678901 n12345678902", "n12345678901,n12345678902"},
};

START_TEST(names_are_shortened)
{
    struct strv names = {0};
    struct buf range = {0};
    struct error err;

    ck_assert_int_eq(hostrange_expand(shortened[_i].names, &names, &err), 0);
    hostrange_compress((const char *const *)names.v, names.count, &range);
    ck_assert_str_eq(buf_str(&range), shortened[_i].range);
    strv_free(&names);
    buf_free(&range);
}
END_TEST

START_TEST(ranges_expand_in_order)
{
    static const char *const want[] = {"r2n09", "r2n10", "r1n09", "r1n10", "b", "b"};
    struct strv names = {0};
    struct error err;

    ck_assert_int_eq(hostrange_expand("r[2,1]n[09-10],,b\tb\r\n", &names, &err), 0);
    ck_assert_uint_eq(names.count, COUNT_OF(want));
    for (size_t i = 0; i < COUNT_OF(want); i++)
        ck_assert_str_eq(names.v[i], want[i]);
    strv_free(&names);
}
END_TEST

static const struct {
    const char *text, *error;
} refused[] = {
    {"n[", "expected rising"},     {"n[1", "expected rising"},
    {"n[1,", "expected rising"},   {"n[]", "expected rising"},
    {"n[4-2]", "expected rising"}, {"n[1-[2]]", "expected rising"},
    {"n1]", "has no '['"},         {"n[1-99999999999]", "expected rising"},
    {"n[0-999999999]", "65536"},   {"a[1-999]b[1-999]c[1-999]", "65536"},
};

START_TEST(bad_ranges_are_named)
{
    struct strv names = {0};
    struct error err;

    ck_assert_int_eq(hostrange_expand(refused[_i].text, &names, &err), -1);
    ck_assert_msg(strstr(err.text, refused[_i].error) && strstr(err.text, refused[_i].text), "%s",
                  err.text);
    strv_free(&names);
}
END_TEST

START_TEST(expanding_undoes_compressing)
{
    unsigned seed = 11;

    for (int round = 0; round < 300; round++) {
        struct strv names = {0};
        struct strv again = {0};
        struct buf range = {0};
        struct error err;

        for (int n = rand_r(&seed) % 60; n > 0; n--) {
            int width = rand_r(&seed) % 4;
            int number = rand_r(&seed) % 14;

            strv_addf(&names, "n%0*d%s", width, number, rand_r(&seed) % 4 ? "" : ".x1");
        }
        hostrange_compress((const char *const *)names.v, names.count, &range);
        ck_assert_int_eq(hostrange_expand(buf_str(&range), &again, &err), 0);
        for (size_t i = 0; i < names.count; i++)
            if (!strv_has(&again, names.v[i]))
                ck_abort_msg("%s lacks %s", range.data, names.v[i]);
        for (size_t i = 0; i < again.count; i++)
            if (!strv_has(&names, again.v[i]))
                ck_abort_msg("%s adds %s", range.data, again.v[i]);
        strv_free(&names);
        strv_free(&again);
        buf_free(&range);
    }
}
END_TEST

static void add_hosts(struct reportset *set, enum cause cause, int first, int last, int stride)
{
    for (int i = first; i <= last; i += stride) {
        char host[16];
        struct report r;

        snprintf(host, sizeof host, "n%d", i);
        report_init(&r, cause, host, "no answer from %s at 10.0.0.%d", host, i);
        REPORT_SET(r.from, "n1");
        REPORT_SET(r.likely, "a firewall");
        reportset_add(set, &r);
    }
}

static bool prints(const struct reportset *set, const char *text)
{
    struct buf out = {0};

    reportset_format(set, &out);
    bool found = strstr(buf_str(&out), text);

    buf_free(&out);
    return found;
}

START_TEST(hosts_that_share_a_cause_share_a_report)
{
    struct reportset *set = reportset_create();

    ck_assert(reportset_empty(set));
    add_hosts(set, CAUSE_CONNECT_TIMEOUT, 3, 40, 1);
    add_hosts(set, CAUSE_DAEMON_STALLED, 41, 41, 1);
    add_hosts(set, CAUSE_DAEMON_STALLED, 41, 41, 1);
    add_hosts(set, CAUSE_CONNECT_TIMEOUT, 45, 45, 1);
    reportset_reached(set, "n1");
    ck_assert(prints(set, "qtether: n[3-40,45]: connect-timeout: no answer from n3 at 10.0.0.3 "
                          "(as seen for n3)\n"
                          "  step:   from n1\n  task:   not started\n  likely: a firewall\n"
                          "qtether: n41: daemon-stalled: no answer from n41 at 10.0.0.41\n"));
    reportset_destroy(set);
}
END_TEST

START_TEST(a_long_range_is_not_cut)
{
    struct reportset *set = reportset_create();

    add_hosts(set, CAUSE_AGENT_MISSING, 2, 2000, 2);
    ck_assert(prints(set, ",1998,2000]: agent-missing: "));
    reportset_destroy(set);
}
END_TEST

START_TEST(the_sender_is_suspected_only_if_it_reached_none_of_several)
{
    struct reportset *set = reportset_create();

    add_hosts(set, CAUSE_AGENT_MISSING, 5, 9, 1);
    add_hosts(set, CAUSE_CONNECT_TIMEOUT, 2, 2, 1);
    ck_assert(!prints(set, "the sender"));
    add_hosts(set, CAUSE_CONNECT_TIMEOUT, 3, 3, 1);
    reportset_reached(set, "n4");
    ck_assert(prints(set, "likely: the fault is at the sender, n1"));
    reportset_reached(set, "n1");
    ck_assert(!prints(set, "the sender"));
    reportset_destroy(set);
}
END_TEST

SUITE(hostrange)
{
    tcase_add_loop_test(tc, names_are_shortened, 0, COUNT_OF(shortened));
    tcase_add_test(tc, ranges_expand_in_order);
    tcase_add_loop_test(tc, bad_ranges_are_named, 0, COUNT_OF(refused));
    tcase_add_test(tc, expanding_undoes_compressing);
    tcase_add_test(tc, hosts_that_share_a_cause_share_a_report);
    tcase_add_test(tc, a_long_range_is_not_cut);
    tcase_add_test(tc, the_sender_is_suspected_only_if_it_reached_none_of_several);
}
