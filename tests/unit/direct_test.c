/* The direct starter's decisions, on a script of events. */
#include <inttypes.h>
#include <string.h>

#include "plugin/gridengine/start/direct_state.h"
#include "tests/unit/unit.h"

enum {
    ASKED_AT = 1000,
    TIMEOUT_MS = 60000
};

static struct direct_state state;
static struct report last;
static char acts[256];

#define NOTE(...) snprintf(acts + strlen(acts), sizeof acts - strlen(acts), __VA_ARGS__)

/* EVENT leads to exactly the acts WANTED. */
#define EXPECT(event, wanted)                                                                      \
    do {                                                                                           \
        *acts = '\0';                                                                              \
        event;                                                                                     \
        ck_assert_str_eq(acts, wanted);                                                            \
    } while (0)

static void wake_in(void *arg, uint64_t delay_ms)
{
    (void)arg;
    if (delay_ms == NEVER)
        NOTE("sleep;");
    else
        NOTE("wake %" PRIu64 ";", delay_ms);
}

static void probe(void *arg)
{
    (void)arg;
    NOTE("probe;");
}

static void follow(void *arg, const struct commlib_call *call)
{
    (void)arg;
    NOTE("follow %u;", call->port);
}

static void dismiss(void *arg, unsigned port)
{
    (void)arg;
    NOTE("dismiss %u;", port);
}

static void describe(void *arg, struct report *r, const char *step)
{
    (void)arg;
    REPORT_SET(r->step, "%s", step);
}

static void trouble(void *arg, const struct report *r)
{
    (void)arg;
    last = *r;
    NOTE("trouble %s;", cause_name(r->cause));
}

static void failed(void *arg, const struct report *r, bool may_pass)
{
    (void)arg;
    NOTE("%s %s;", may_pass ? "retry" : "give up", cause_name(r->cause));
}

static void connect_to_execd(void)
{
    static const struct direct_state_ops ops = {wake_in,  probe,   follow, dismiss,
                                                describe, trouble, failed};
    static const struct settings settings = {.launch_timeout = TIMEOUT_MS};
    static const struct start_request request = {.settings = &settings, .from = "n1", .host = "n2"};
    static const struct connector_target execd = {
        .from = "n1", .host = "n2", .patience_ms = 5000, .address.v4.sin_family = AF_INET};

    state = (struct direct_state){.ops = &ops, .request = &request, .execd = &execd};
}

static void ask(void)
{
    connect_to_execd();
    direct_state_asked(&state, "192.0.2.1:700", ASKED_AT);
}

static void be_accepted(void)
{
    ask();
    EXPECT(direct_state_answered(&state, "2.n2", ASKED_AT), "wake 7000;");
}

static void call(const char *task, const char *host, uint16_t port)
{
    struct commlib_call c = {.kind = COMMLIB_CALL_READY, .port = port};

    REPORT_SET(c.text, "/spool/active_jobs/42.1/%s", task);
    REPORT_SET(c.host, "%s", host);
    direct_state_called(&state, &c);
}

static void complain(bool builtin)
{
    direct_state_called(&state, &(struct commlib_call){.kind = builtin ? COMMLIB_CALL_BUILTIN
                                                                       : COMMLIB_CALL_FAILED});
}

static const struct report *fault(enum cause cause, enum task_fate task)
{
    static struct report r;

    report_init(&r, cause, "n2", "a fault");
    r.task = task;
    return &r;
}

static void greeted_in(unsigned ms)
{
    direct_state_probed(&state, &(struct probe_result){.ok = true, .report.elapsed_ms = ms});
}

START_TEST(only_the_call_of_the_accepted_task_is_followed)
{
    be_accepted();
    EXPECT(call("1.n2", "n2", 801), "dismiss 801;");
    EXPECT(call("2.n2", "N2.example.org", 802), "sleep;follow 802;");
    EXPECT(direct_state_session_failed(&state, fault(CAUSE_AUTH_FAILED, TASK_NOT_STARTED), false),
           "give up auth-failed;");
}
END_TEST

START_TEST(after_a_call_nothing_that_execd_does_matters)
{
    ask();
    EXPECT(call("2.n2", "n2", 802), "sleep;follow 802;");
    EXPECT(direct_state_execd_slow(&state, fault(CAUSE_DAEMON_STALLED, TASK_UNKNOWN)), "");
    EXPECT(direct_state_execd_failed(&state, fault(CAUSE_UNKNOWN, TASK_UNKNOWN), false), "");
    EXPECT(direct_state_answered(&state, NULL, ASKED_AT), "");
    EXPECT(complain(false), "");
}
END_TEST

START_TEST(a_second_call_is_dismissed_and_makes_any_failure_worth_a_retry)
{
    ask();
    call("2.n2", "n2", 22);
    EXPECT(call("2.n2", "n2", 802), "dismiss 802;");
    EXPECT(direct_state_session_failed(&state, fault(CAUSE_AUTH_FAILED, TASK_NOT_STARTED), false),
           "retry auth-failed;");
}
END_TEST

START_TEST(a_call_from_another_host_is_final_only_for_the_accepted_task)
{
    ask();
    EXPECT(call("2.n2", "n3", 802), "dismiss 802;retry name-mismatch;");
    be_accepted();
    EXPECT(call("2.n2", "n3", 802), "dismiss 802;give up name-mismatch;");
}
END_TEST

START_TEST(a_complaint_is_shown_and_does_not_end_the_attempt)
{
    be_accepted();
    EXPECT(complain(true), "sleep;trouble version-mismatch;");
    EXPECT(complain(false), "sleep;trouble unknown;");
    EXPECT(call("2.n2", "n2", 802), "sleep;follow 802;");
}
END_TEST

START_TEST(no_call_is_expected_without_a_request_or_after_a_refusal)
{
    connect_to_execd();
    EXPECT(direct_state_execd_slow(&state, fault(CAUSE_DAEMON_STALLED, TASK_NOT_STARTED)),
           "trouble daemon-stalled;");
    EXPECT(direct_state_execd_failed(&state, fault(CAUSE_CONNECT_REFUSED, TASK_NOT_STARTED), true),
           "retry connect-refused;");
    ck_assert(!state.may_call);
    ask();
    EXPECT(direct_state_answered(&state, NULL, ASKED_AT), "retry task-refused;");
    ck_assert(!state.may_call);
}
END_TEST

START_TEST(a_lost_answer_is_a_failure_only_if_no_call_follows)
{
    const struct report *reset = fault(CAUSE_CONNECTION_RESET, TASK_UNKNOWN);

    ask();
    EXPECT(direct_state_execd_failed(&state, reset, true), "wake 2500;");
    EXPECT(call("2.n2", "n2", 802), "sleep;follow 802;");
    ask();
    direct_state_execd_failed(&state, reset, true);
    EXPECT(direct_state_wake(&state, ASKED_AT + 2500), "retry connection-reset;");
    ck_assert(state.may_call);
}
END_TEST

START_TEST(a_silent_execd_is_given_up_unless_it_answers_after_all)
{
    const struct report *stalled = fault(CAUSE_DAEMON_STALLED, TASK_UNKNOWN);

    ask();
    EXPECT(direct_state_execd_slow(&state, stalled), "wake 15000;trouble daemon-stalled;");
    EXPECT(direct_state_wake(&state, ASKED_AT + 20000), "retry daemon-stalled;");
    ask();
    direct_state_execd_slow(&state, stalled);
    direct_state_answered(&state, "2.n2", ASKED_AT);
    EXPECT(direct_state_wake(&state, ASKED_AT + 20000), "probe;");
}
END_TEST

START_TEST(a_late_call_is_blamed_on_the_network_only_if_execd_is_quick)
{
    struct probe_result stalled = {.report = *fault(CAUSE_DAEMON_STALLED, TASK_NOT_STARTED)};

    be_accepted();
    EXPECT(direct_state_wake(&state, ASKED_AT + 7000), "probe;");
    EXPECT(direct_state_probed(&state, &stalled), "wake 2000;trouble daemon-stalled;");
    EXPECT(direct_state_wake(&state, ASKED_AT + 17000), "probe;");
    EXPECT(greeted_in(2), "trouble callback-blocked;");
    ck_assert_ptr_nonnull(strstr(last.observed, "192.0.2.1:700"));
    EXPECT(call("2.n2", "n2", 802), "sleep;follow 802;");
}
END_TEST

START_TEST(a_host_that_was_slow_once_is_busy_and_not_blocked)
{
    be_accepted();
    EXPECT(direct_state_wake(&state, ASKED_AT + 7000), "probe;");
    EXPECT(greeted_in(DIRECT_BUSY_MS), "trouble host-busy;");
    ask();
    direct_state_answered(&state, "2.n2", ASKED_AT + DIRECT_BUSY_ANSWER_MS);
    EXPECT(direct_state_wake(&state, ASKED_AT + 7000), "probe;");
    EXPECT(greeted_in(2), "trouble host-busy;");
}
END_TEST

START_TEST(probing_stops_at_half_the_timeout_and_at_a_call)
{
    struct probe_result stalled = {.report = *fault(CAUSE_DAEMON_STALLED, TASK_NOT_STARTED)};

    be_accepted();
    EXPECT(direct_state_wake(&state, ASKED_AT + TIMEOUT_MS / 2), "probe;");
    direct_state_probed(&state, &stalled);
    EXPECT(direct_state_wake(&state, ASKED_AT + TIMEOUT_MS / 2), "trouble callback-blocked;");
    be_accepted();
    EXPECT(direct_state_wake(&state, ASKED_AT + TIMEOUT_MS / 2 - 1), "probe;");
    call("2.n2", "n2", 802);
    EXPECT(greeted_in(2), "");
}
END_TEST

SUITE(direct)
{
    tcase_add_test(tc, only_the_call_of_the_accepted_task_is_followed);
    tcase_add_test(tc, after_a_call_nothing_that_execd_does_matters);
    tcase_add_test(tc, a_second_call_is_dismissed_and_makes_any_failure_worth_a_retry);
    tcase_add_test(tc, a_call_from_another_host_is_final_only_for_the_accepted_task);
    tcase_add_test(tc, a_complaint_is_shown_and_does_not_end_the_attempt);
    tcase_add_test(tc, no_call_is_expected_without_a_request_or_after_a_refusal);
    tcase_add_test(tc, a_lost_answer_is_a_failure_only_if_no_call_follows);
    tcase_add_test(tc, a_silent_execd_is_given_up_unless_it_answers_after_all);
    tcase_add_test(tc, a_late_call_is_blamed_on_the_network_only_if_execd_is_quick);
    tcase_add_test(tc, a_host_that_was_slow_once_is_busy_and_not_blocked);
    tcase_add_test(tc, probing_stops_at_half_the_timeout_and_at_a_call);
}
