#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "plugin/gridengine/ge_messages.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"
#include "tests/unit/unit.h"

#define SH(script) ((char *[]){"sh", "-c", script, NULL})

START_TEST(ask_keeps_each_commands_output_and_status_apart)
{
    struct question q[] = {{.argv = SH("head -c 300000 /dev/zero; cat")},
                           {.argv = SH("echo half; printf 'no\\n  such thing\\n' >&2; exit 3")},
                           {.argv = (char *[]){"no-such-command", NULL}}};
    struct error err;

    ck_assert_int_eq(ask_all(q, COUNT_OF(q), clock_ms() + 60000, &err), -1);
    ck_assert_str_eq(err.text, "sh -c: no such thing");
    ck_assert(q[0].status == 0 && q[0].out.len == 300000);
    ck_assert(q[1].status == 3 && !strcmp(buf_str(&q[1].out), "half\n"));
    ck_assert_int_eq(q[2].status, EXIT_NOT_FOUND);
    for (size_t i = 0; i < COUNT_OF(q); i++)
        question_free(&q[i]);
}
END_TEST

START_TEST(ask_gives_up_at_the_deadline_and_at_the_bound)
{
    struct error err;

    ck_assert_int_eq(ask(SH("sleep 600"), NULL, clock_ms() + 50, NULL, &err), -1);
    ck_assert_str_eq(err.text, "sh -c: no answer in time");
    ck_assert_int_eq(ask(SH("exec sleep 600 >&- 2>&-"), NULL, clock_ms() + 50, NULL, &err), -1);
    ck_assert_str_eq(err.text, "sh -c: no answer in time");
    ck_assert_int_eq(ask(SH("exec cat /dev/zero"), NULL, clock_ms() + 60000, NULL, &err), -1);
    ck_assert_str_eq(err.text, "sh -c: its whole answer could not be read");
}
END_TEST

START_TEST(object_joins_lines_and_keeps_unknown_keys_in_order)
{
    static const char text[] = "#global:\r\nof_a_fork\t\tTRUE \r\n"
                               "slots   1,[n1=2], \\\n        [n2=3]\n"
                               "prolog  /bin/a \\\n        -b\n\nqname next";
    struct geobject o = {0};
    struct buf out = {0};

    ck_assert_str_eq(geobject_parse(&o, text), "qname next");
    geobject_set(&o, "added", "1");
    geobject_set(&o, "gone", "1");
    geobject_set(&o, "gone", NULL);
    geobject_write(&o, &out);
    ck_assert_str_eq(buf_str(&out),
                     "of_a_fork TRUE\nslots 1,[n1=2],[n2=3]\nprolog /bin/a -b\nadded 1\n");
    buf_free(&out);
    geobject_free(&o);
}
END_TEST

static bool named_after_host(const void *arg, const char *group, const char *host)
{
    (void)arg;
    return strstr(group, host);
}

START_TEST(a_host_beats_its_group_and_two_groups_give_the_default)
{
    struct geoverrides o = {0};

    ck_assert(geoverrides_parse(&o, "a b,[@n1n2n3=x=1,y=2],[n1=own], [@n3=other]"));
    ck_assert_str_eq(geoverrides_for(&o, "n1", named_after_host, NULL), "own");
    ck_assert_str_eq(geoverrides_for(&o, "n2", named_after_host, NULL), "x=1,y=2");
    ck_assert_str_eq(geoverrides_for(&o, "n3", named_after_host, NULL), "a b");
    ck_assert_str_eq(geoverrides_for(&o, "n4", named_after_host, NULL), "a b");
    geoverrides_free(&o);
    ck_assert(!geoverrides_parse(&o, "1,[n1=2"));
    geoverrides_free(&o);
}
END_TEST

START_TEST(times_and_sizes_read_as_grid_engine_reads_them)
{
    static const struct {
        const char *text;
        double value;
    } good[] = {{"0:20:0", 1200}, {"1::", 3600}, {":90:1", 5401}, {"600", 600},
                {"010", 8},       {"0x10", 16},  {"2k", 2000},    {"2K", 2048},
                {".5G", 1 << 29}, {"1t", 1e12},  {"0", 0},        {"INFINITY", HUGE_VAL}};
    static const char *const bad[] = {"", "9:0", "1:2:3:4", "2GB", "G", "-1", "nan", "NONE"};
    double value;

    for (size_t i = 0; i < COUNT_OF(good); i++)
        ck_assert_msg(gevalue_number(good[i].text, &value) && value == good[i].value, "%s",
                      good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!gevalue_number(bad[i], &value), "%s", bad[i]);
}
END_TEST

/* The log's last line is of now, in a time zone that is not ours. */
START_TEST(a_requeued_job_is_not_given_the_limit_of_its_earlier_run)
{
    char directory[] = "/tmp/qtether-test-XXXXXX";
    char *path = xasprintf("%s/messages", mkdtemp(directory));
    FILE *log = fopen(path, "we");
    int64_t now = (int64_t)clock_calendar_ms();
    struct job_end first = {0};
    struct job_end second = {0};
    struct error err;

    ck_assert_ptr_nonnull(log);
    fputs("03/02/2020 09:00:00|  main|n1|W|job 7.1 exceeded soft wallclock time - notify\n"
          "2020-03-02 10:00:00.250000|main|00|n1|I|job 8.1 has ended\n",
          log);
    ck_assert_int_eq(fclose(log), 0);
    ge_messages_read(directory, &(struct ge_log_search){"7", 4096, now - 3700000}, &first, &err);
    ge_messages_read(directory, &(struct ge_log_search){"7", 4096, now - 3500000}, &second, &err);
    unlink(path);
    rmdir(directory);
    free(path);
    ck_assert_str_eq(first.limit, "s_rt");
    ck_assert_str_eq(second.limit, "");
}
END_TEST

SUITE(gecell)
{
    tcase_add_test(tc, a_requeued_job_is_not_given_the_limit_of_its_earlier_run);
    tcase_add_test(tc, ask_keeps_each_commands_output_and_status_apart);
    tcase_add_test(tc, ask_gives_up_at_the_deadline_and_at_the_bound);
    tcase_add_test(tc, object_joins_lines_and_keeps_unknown_keys_in_order);
    tcase_add_test(tc, a_host_beats_its_group_and_two_groups_give_the_default);
    tcase_add_test(tc, times_and_sizes_read_as_grid_engine_reads_them);
}
