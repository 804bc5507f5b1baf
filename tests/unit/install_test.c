#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "plugin/common/ask.h"
#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/admin/install_record.h"
#include "tests/unit/unit.h"

#define HOOK "/opt/q/qtether-pe-hook"

static void assert_string(char *actual, const char *expected)
{
    ck_assert_pstr_eq(actual, expected);
    free(actual);
}

/* Splits VALUE at blanks and runs it, as Grid Engine does. */
static void assert_runs(char *value, int status, const char *output)
{
    struct strv words = {0};
    struct error err;

    strv_split(&words, value, " ");

    struct question q = {.argv = words.v};
    ask_all(&q, 1, clock_ms() + 60000, &err);
    ck_assert_int_eq(q.status, status);
    ck_assert_str_eq(buf_str(&q.out), output);
    question_free(&q);
    strv_free(&words);
    free(value);
}

START_TEST(procedure_runs_both_parts_and_passes_only_the_sites_failure)
{
    assert_runs(guard_procedure(GUARD_START, "/bin/echo", "/bin/echo a;`b` \"c *"), 0,
                "a;`b` \"c *\nstart\n");
    assert_runs(guard_procedure(GUARD_STOP, "/bin/echo", "/bin/echo site"), 0, "stop\nsite\n");
    assert_runs(guard_procedure(GUARD_START, "/bin/echo", "/bin/false"), 1, "");
    assert_runs(guard_procedure(GUARD_STOP, "/bin/echo", "/bin/false"), 1, "stop\n");
    for (enum guard_stage stage = GUARD_START; stage <= GUARD_STOP; stage++) {
        assert_runs(guard_procedure(stage, "/bin/false", "NONE"), 0, "");
        assert_runs(guard_procedure(stage, "/no/such/hook", "/bin/echo site"), 0, "site\n");
    }
}
END_TEST

/* A function takes the place of the hook. */
START_TEST(start_procedure_lets_only_99_and_100_through)
{
    static const int statuses[][2] = {{0, 0}, {1, 0}, {98, 0}, {99, 99}, {100, 100}, {139, 0}};

    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        char *value = guard_procedure(GUARD_START, "hook", "NONE");
        char *script = strchr(value, '{');

        assert_runs(xasprintf("%.*shook()({exit,%d});%s", (int)(script - value), value,
                              statuses[i][0], script),
                    statuses[i][1], "");
        free(value);
    }
}
END_TEST

START_TEST(a_procedure_of_another_user_stays_as_it_is)
{
    static const char *const procedures[] = {"root@/s.sh -x", "sgeadmin@/s.sh $job_id",
                                             "$job_owner@/s.sh"};

    for (size_t i = 0; i < 2 * COUNT_OF(procedures); i++)
        assert_string(guard_procedure(i % 2, HOOK, procedures[i / 2]), procedures[i / 2]);
}
END_TEST

START_TEST(a_jobs_variables_do_not_steer_the_line)
{
    char *value = guard_procedure(GUARD_START, "/bin/true", "NONE");

    assert_runs(xasprintf("/usr/bin/env PIPESTATUS=50+50 r=99 %s", value), 0, "");
    free(value);
}
END_TEST

START_TEST(rsh_falls_back_to_the_former_command)
{
    static const char *const cases[][3] = {
        {"/bin/echo", "/usr/bin/printf [%s] -x", "-p 7 n1\n"},
        {"/no/such", "/usr/bin/printf [%s] -x", "[-x][-p][7][n1]"},
        {"/bin/echo", "builtin", "-p 7 n1\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *value = guard_rsh(cases[i][0], cases[i][1]);

        assert_runs(xasprintf("%s -p 7 n1", value), 0, cases[i][2]);
        free(value);
    }
}
END_TEST

START_TEST(the_sites_part_comes_back_out)
{
    static const char *const procedures[] = {"NONE", "/s.sh $pe_hostfile a@b"};

    for (size_t i = 0; i < 2 * COUNT_OF(procedures); i++) {
        char *value = guard_procedure(i % 2, HOOK, procedures[i / 2]);

        assert_string(guard_procedure_site(value), procedures[i / 2]);
        free(value);
    }
    assert_string(guard_procedure_site("/bin/bash -pc true " HOOK), NULL);
    assert_string(guard_rsh_site("/usr/sbin/sshd -i"), NULL);
    assert_string(guard_list_without("A=1 X=2,B=3", "X="), "A=1,B=3");
    assert_string(guard_list_without("/opt/x-sensor,/mine", "x-sensor"), "/mine");
    assert_string(guard_list_without("X=2", "X="), "none");
    assert_string(guard_list_without("A=1", "X="), NULL);
}
END_TEST

START_TEST(record_of_version_1_is_read_and_written_alike)
{
    struct buf file = {0};
    struct changes saved = {0};
    struct strv hooked = {0};
    struct strv others = {0};
    struct error err;

    ck_assert_int_eq(io_read_file(SAMPLES "/gridengine-v1.json", 65536, &file, &err), 0);
    ck_assert_int_eq(record_parse(buf_str(&file), &saved, &err), 0);
    ck_assert_str_eq(changes_find(&saved, CHANGE_PE_KEY, "rr", "start_proc_args")->before,
                     "root@/site/start.sh $pe_hostfile");
    assert_string(guard_procedure_site(saved.v[0].after), saved.v[0].before);
    strv_split(&hooked, "rr", " ");
    strv_split(&others, "fill three", " ");
    assert_string(record_format(&saved, &hooked, &others), buf_str(&file));
    ck_assert_int_eq(record_parse("{\"version\": 2, \"changes\": []}", &saved, &err), -1);
    ck_assert_ptr_nonnull(strstr(err.text, "expected version 1"));
    strv_free(&hooked);
    strv_free(&others);
    changes_free(&saved);
    buf_free(&file);
}
END_TEST

SUITE(install)
{
    tcase_add_test(tc, procedure_runs_both_parts_and_passes_only_the_sites_failure);
    tcase_add_test(tc, start_procedure_lets_only_99_and_100_through);
    tcase_add_test(tc, a_procedure_of_another_user_stays_as_it_is);
    tcase_add_test(tc, a_jobs_variables_do_not_steer_the_line);
    tcase_add_test(tc, rsh_falls_back_to_the_former_command);
    tcase_add_test(tc, the_sites_part_comes_back_out);
    tcase_add_test(tc, record_of_version_1_is_read_and_written_alike);
}
