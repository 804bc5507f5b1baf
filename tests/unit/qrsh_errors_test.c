#include <string.h>

#include "plugin/gridengine/start/qrsh_errors.h"
#include "tests/unit/unit.h"

#define FAILED "error: executing task of job 7 failed: "
#define NO_CONNECTION FAILED "failed sending task to execd@n2: can't find connection\n"

static const struct {
    const char *output;
    enum cause cause;
    bool may_pass;
    const char *observed;
} complaints[] = {
    {NO_CONNECTION, CAUSE_UNKNOWN, true, "can't find connection"},
    {"error: commlib error: got select error (No route to host)\n" NO_CONNECTION,
     CAUSE_HOST_UNREACHABLE, true, "host) error: executing"},
    {"error: commlib error: got select error (Connection reset by peer)\n" NO_CONNECTION,
     CAUSE_CONNECTION_RESET, true, "reset by peer"},
    {"error: commlib error: access denied (client IP resolved to host name \"\")\n" NO_CONNECTION,
     CAUSE_NAME_MISMATCH, false, "client IP"},
    {FAILED "execution daemon on host \"n2\" didn't accept task\n", CAUSE_TASK_REFUSED, true,
     "didn't accept"},
    {"error: got no connection within 60 seconds. \"Timeout occurred\"\n", CAUSE_CALLBACK_BLOCKED,
     true, "60 seconds"},
    {"qtether: n2: connect-refused: connecting to rsh_daemon on 10.0.0.2:9: Connection refused\n"
     "qtether: n2: auth-failed: rsh_daemon refused: MUNGE: Invalid credential\n"
     "  step:   rsh handshake, from n1\n  task:   not started\n",
     CAUSE_AUTH_FAILED, true, "rsh_daemon refused: MUNGE: Invalid credential"},
};

START_TEST(a_complaint_gives_its_cause_and_is_quoted_on_one_line)
{
    struct report r;
    bool may_pass;

    ck_assert(qrsh_errors_explain(complaints[_i].output, "n2", &r, &may_pass));
    ck_assert_str_eq(cause_name(r.cause), cause_name(complaints[_i].cause));
    ck_assert_int_eq(may_pass, complaints[_i].may_pass);
    ck_assert_msg(strstr(r.observed, complaints[_i].observed), "%s", r.observed);
    ck_assert(!strchr(r.observed, '\n'));
}
END_TEST

static const char *const others[] = {
    "",
    "qtether-agent 1 failed link-blocked 10.0.0.1:4000: Connection refused\n",
    "error: a login script failed\nqtether-agent 1 failed link-blocked No route to host\n",
    "qtether: n2: connect-refused: a first line, and then the task ran\n",
};

START_TEST(what_the_task_says_is_not_taken_for_qrsh)
{
    struct report r;
    bool may_pass;

    ck_assert(!qrsh_errors_explain(others[_i], "n2", &r, &may_pass));
}
END_TEST

SUITE(qrsh_errors)
{
    tcase_add_loop_test(tc, a_complaint_gives_its_cause_and_is_quoted_on_one_line, 0,
                        COUNT_OF(complaints));
    tcase_add_loop_test(tc, what_the_task_says_is_not_taken_for_qrsh, 0, COUNT_OF(others));
}
