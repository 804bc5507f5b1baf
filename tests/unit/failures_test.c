#include <stdio.h>

#include "plugin/gridengine/hooks/failure_count.h"
#include "tests/unit/unit.h"

#define HOST "n1.example.org"

enum {
    WINDOW = 5000
};

static struct failures f;

static void note(int uid, const char *host, const char *code, uint64_t now)
{
    static int job;
    char line[200];

    job++;
    snprintf(
        line, sizeof line,
        "sender=%d  host=%s code=%s event=host-failed from=n9 job=%d uid=%d sender=%d host=" HOST,
        uid, host, code, job, job, job);
    failures_note(&f, line, HOST, now);
}

static void forget(void)
{
    f = (struct failures){0};
}

START_TEST(each_user_whom_this_host_failed_counts_once)
{
    note(1, "n1", "daemon-stalled", 1000);
    note(2, "N1.example.org", "connect-refused", 2000);
    note(2, "n1", "link-lost", 3000);
    note(3, "n1", "unknown", 3000);
    note(4, "n10", "daemon-stalled", 3000);
    note(5, "n1.other.org", "daemon-stalled", 3000);
    note(6, "n1", "exec-failed", 3000);
    note(7, "n1", "agent-died", 3000);
    note(8, "n1", "account-denied", 3000);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 3000), 3);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 7500), 2);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 8000), 0);
    for (int uid = 10; uid < 3 * FAILURES_MAX; uid++)
        note(uid, "n1", "unknown", 9000);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 9000), FAILURES_MAX);
}
END_TEST

START_TEST(one_user_counts_for_nothing_and_pushes_out_nobody)
{
    for (int i = 0; i < 3 * FAILURES_MAX; i++)
        note(1, "n1", "link-lost", 1000);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 1000), 0);
    note(2, "n1", "link-lost", 1000);
    for (int i = 0; i < 3 * FAILURES_MAX; i++)
        note(1, "n1", "link-lost", 2000);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 2000), 2);
}
END_TEST

static const char *const unvouched[] = {
    "Jan  5 10:00:00 n9 qtether[7]: sender=3 host=n1 code=link-lost job=1",
    "sender= host=n1 code=link-lost",
    "sender=3x host=n1 code=link-lost",
    "sender=00000000000000000003 host=n1 code=link-lost",
    "",
};

START_TEST(a_line_with_no_sender_voids_those_around_it)
{
    note(1, "n1", "link-lost", 1000);
    note(2, "n1", "link-lost", 1000);
    failures_note(&f, unvouched[_i], HOST, 1000);
    note(4, "n1", "link-lost", 1001);
    note(5, "n1", "link-lost", 1001);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 1001), 0);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 1000 + WINDOW), 0);
    note(4, "n1", "link-lost", 1000 + WINDOW);
    note(5, "n1", "link-lost", 1000 + WINDOW);
    ck_assert_uint_eq(failures_recent(&f, WINDOW, 1000 + WINDOW), 2);
}
END_TEST

SUITE(failures)
{
    tcase_add_checked_fixture(tc, forget, NULL);
    tcase_add_test(tc, each_user_whom_this_host_failed_counts_once);
    tcase_add_test(tc, one_user_counts_for_nothing_and_pushes_out_nobody);
    tcase_add_loop_test(tc, a_line_with_no_sender_voids_those_around_it, 0,
                        sizeof unvouched / sizeof *unvouched);
}
