/* The requests of a relay on node 1, with operations that note what they are given. */
#include "node/common/requests.h"

#include "lib/util/clock.h"
#include "tests/unit/unit.h"

enum {
    SELF = 1,
    FAR = 2,
    OTHER = 3,
    HOSTS = 3,
    TIMEOUT_MS = 60000,
    DEADLINE_MS = TIMEOUT_MS + 3000,
    EVERYONE = 0
};

#define MIB ((size_t)1 << 20)

struct action {
    enum {
        SENT,
        TOLD,
        FORGOT
    } kind;
    unsigned node, client, tag;
    qt_msg_type type;
    enum cause cause;
    enum task_fate task;
};

static struct requests *q;
static struct action actions[16];
static unsigned done, checked;
static size_t waiting;
static char blamed[256];

static void note(struct action action)
{
    ck_assert_uint_lt(done, COUNT_OF(actions));
    actions[done++] = action;
}

static void to_client(void *arg, const qt_msg *m)
{
    (void)arg;
    ck_assert(m->answer);
    REPORT_SET(blamed, "%s", BODY(m).report.host ?: "");
    note((struct action){TOLD, m->node, m->client, m->tag, m->body.type, BODY(m).report.cause,
                         BODY(m).report.task});
}

static void to_one(void *arg, const qt_msg *m)
{
    ck_assert_uint_ne(m->client, EVERYONE);
    to_client(arg, m);
}

static void to_users(void *arg, const qt_msg *m)
{
    ck_assert_uint_eq(m->client, EVERYONE);
    to_client(arg, m);
}

/* A WANT_HOST is noted with its host in place of the tag. */
static void to_node(void *arg, const qt_msg *m)
{
    unsigned tag = m->body.type == QT_WANT_HOST ? BODY(m).wanted : m->tag;

    (void)arg;
    note((struct action){SENT, m->node, m->client, tag, .type = m->body.type});
}

static size_t backlog(void *arg, unsigned node)
{
    (void)arg;
    return node == FAR ? waiting : 0;
}

static void forget(void *arg, unsigned node)
{
    (void)arg;
    note((struct action){FORGOT, .node = node});
}

static bool has_way_up(void *arg)
{
    (void)arg;
    return true;
}

static void expect(struct action wanted)
{
    ck_assert_uint_lt(checked, done);

    const struct action *got = &actions[checked++];
    ck_assert_int_eq(got->kind, wanted.kind);
    ck_assert_int_eq(got->type, wanted.type);
    ck_assert_uint_eq(got->node, wanted.node);
    ck_assert_uint_eq(got->client, wanted.client);
    ck_assert_uint_eq(got->tag, wanted.tag);
    ck_assert_str_eq(cause_name(got->cause), cause_name(wanted.cause));
    ck_assert_int_eq(got->task, wanted.task);
}

static void expect_sent(qt_msg_type type, unsigned node, unsigned client, unsigned tag)
{
    expect((struct action){SENT, node, client, tag, .type = type});
}

static void expect_wanted(unsigned node)
{
    expect_sent(QT_WANT_HOST, QT_LEADER, 0, node);
}

static void expect_told(qt_msg_type type, unsigned client, unsigned tag, enum cause cause,
                        enum task_fate task)
{
    expect((struct action){TOLD, FAR, client, tag, type, cause, task});
}

static void expect_no_more(void)
{
    ck_assert_uint_eq(done, checked);
}

static bool send_at(uint64_t now, qt_msg_type type, unsigned node, unsigned client, unsigned tag)
{
    qt_msg msg = {node, client, false, tag, {type, {.launch.cwd = ""}}};

    return requests_send(q, &msg, now);
}

static void launch(unsigned client, unsigned tag)
{
    ck_assert(send_at(0, QT_LAUNCH, FAR, client, tag));
}

static void answer(qt_msg_type type, unsigned node, unsigned client, unsigned tag)
{
    requests_answered(q, &(qt_msg){node, client, true, tag, {.type = type}});
}

static void news(qt_host_state state)
{
    requests_news(q, &(qt_host_news){FAR, state, NULL, "far"});
}

static void bad_news(qt_host_state state, enum cause cause)
{
    struct report r;

    report_init(&r, cause, "n2", "trouble");

    qt_report wire = wire_from_report(&r);
    requests_news(q, &(qt_host_news){FAR, state, &wire, "far"});
}

static void set_up(void)
{
    static const struct requests_ops ops = {to_one, to_users, to_node, backlog, forget, has_way_up};

    q = requests_new(&(struct requests_config){SELF, HOSTS, TIMEOUT_MS, "n1", "7"}, &ops, NULL);
    done = checked = 0;
    waiting = 0;
}

static void tear_down(void)
{
    expect_no_more();
    requests_free(q);
}

START_TEST(launches_wait_for_their_host_and_then_go_once_and_in_order)
{
    launch(1, 10);
    launch(2, 20);
    expect_wanted(FAR);
    expect_no_more();
    news(QT_HOST_UP);
    expect_sent(QT_LAUNCH, FAR, 1, 10);
    expect_sent(QT_LAUNCH, FAR, 2, 20);

    news(QT_HOST_SILENT);
    launch(1, 11);
    expect_no_more();
    news(QT_HOST_UP);
    expect_sent(QT_LAUNCH, FAR, 1, 11);
}
END_TEST

START_TEST(only_a_launch_on_another_host_starts_an_agent)
{
    send_at(0, QT_LAUNCH, SELF, 1, 10);
    expect_sent(QT_LAUNCH, SELF, 1, 10);
    send_at(0, QT_ASK_STATUS, FAR, 1, 11);
    expect_sent(QT_ASK_STATUS, FAR, 1, 11);
}
END_TEST

START_TEST(a_host_that_does_not_come_up_started_nothing_and_is_tried_again)
{
    launch(1, 10);
    expect_wanted(FAR);
    bad_news(QT_HOST_FAILED, CAUSE_CONNECT_REFUSED);
    expect_told(QT_FAILED, 1, 10, CAUSE_CONNECT_REFUSED, TASK_NOT_STARTED);
    ck_assert_uint_eq(requests_due(q), NEVER);

    launch(1, 11);
    expect_wanted(FAR);
    news(QT_HOST_UP);
    expect_sent(QT_LAUNCH, FAR, 1, 11);
}
END_TEST

START_TEST(trouble_is_told_once_for_each_cause_and_to_whoever_comes_later)
{
    launch(1, 10);
    expect_wanted(FAR);
    bad_news(QT_HOST_STARTING, CAUSE_CONNECT_REFUSED);
    bad_news(QT_HOST_STARTING, CAUSE_CONNECT_REFUSED);
    bad_news(QT_HOST_STARTING, CAUSE_DAEMON_STALLED);
    launch(2, 20);
    expect_told(QT_NOTICE, EVERYONE, 0, CAUSE_CONNECT_REFUSED, TASK_NOT_STARTED);
    expect_told(QT_NOTICE, EVERYONE, 0, CAUSE_DAEMON_STALLED, TASK_NOT_STARTED);
    expect_told(QT_NOTICE, 2, 20, CAUSE_DAEMON_STALLED, TASK_NOT_STARTED);
}
END_TEST

START_TEST(on_a_lost_host_only_a_launch_that_was_held_is_known_not_to_have_started)
{
    news(QT_HOST_UP);
    launch(1, 10);
    expect_sent(QT_LAUNCH, FAR, 1, 10);
    news(QT_HOST_SILENT);
    launch(1, 11);
    bad_news(QT_HOST_GONE, CAUSE_LINK_LOST);
    expect_told(QT_FAILED, 1, 10, CAUSE_LINK_LOST, TASK_UNKNOWN);
    expect_told(QT_FAILED, 1, 11, CAUSE_LINK_LOST, TASK_NOT_STARTED);
    expect_told(QT_HOST_LOST, EVERYONE, 0, CAUSE_LINK_LOST, TASK_STARTED);
    expect((struct action){FORGOT, .node = FAR});

    send_at(0, QT_SIGNAL, FAR, 1, 10);
    requests_client_gone(q, FAR, 1);
    launch(2, 20);
    expect_told(QT_FAILED, 2, 20, CAUSE_LINK_LOST, TASK_NOT_STARTED);
}
END_TEST

START_TEST(a_request_ends_by_its_own_answer_and_no_other)
{
    news(QT_HOST_UP);
    launch(1, 10);
    expect_sent(QT_LAUNCH, FAR, 1, 10);
    answer(QT_STARTED, OTHER, 1, 10);
    answer(QT_STARTED, FAR, 2, 10);
    answer(QT_STARTED, FAR, 1, 11);
    answer(QT_OUTPUT, FAR, 1, 10);
    ck_assert_uint_eq(requests_due(q), DEADLINE_MS);
    answer(QT_STARTED, FAR, 1, 10);
    ck_assert_uint_eq(requests_due(q), NEVER);
}
END_TEST

START_TEST(each_unanswered_request_fails_once_at_its_own_deadline)
{
    news(QT_HOST_UP);
    send_at(0, QT_LAUNCH, FAR, 1, 10);
    send_at(1, QT_SIGNAL, FAR, 1, 9);
    send_at(5, QT_LAUNCH, FAR, 1, 11);
    checked = done;
    requests_expire(q, DEADLINE_MS - 1);
    expect_no_more();
    requests_expire(q, DEADLINE_MS);
    expect_told(QT_FAILED, 1, 10, CAUSE_LINK_LOST, TASK_UNKNOWN);
    ck_assert_str_eq(blamed, "far");
    expect_no_more();
    ck_assert_uint_eq(requests_due(q), DEADLINE_MS + 5);
    requests_expire(q, DEADLINE_MS + 5);
    expect_told(QT_FAILED, 1, 11, CAUSE_LINK_LOST, TASK_UNKNOWN);
    ck_assert_uint_eq(requests_due(q), NEVER);
}
END_TEST

START_TEST(a_held_launch_expires_with_its_hosts_cause_and_never_starts)
{
    launch(1, 10);
    bad_news(QT_HOST_STARTING, CAUSE_DAEMON_STALLED);
    checked = done;
    requests_expire(q, DEADLINE_MS);
    expect_told(QT_FAILED, 1, 10, CAUSE_DAEMON_STALLED, TASK_NOT_STARTED);
    news(QT_HOST_UP);
}
END_TEST

START_TEST(a_suspension_gives_requests_their_whole_time_again)
{
    const uint64_t continued = UINT64_C(10) * DEADLINE_MS;

    launch(1, 10);
    expect_wanted(FAR);
    requests_suspend(q, true, 1);
    ck_assert_uint_eq(requests_due(q), NEVER);
    requests_expire(q, continued);
    requests_suspend(q, false, continued);
    ck_assert_uint_eq(requests_due(q), continued + DEADLINE_MS);
    requests_expire(q, continued + DEADLINE_MS - 1);
    expect_no_more();
    requests_expire(q, continued + DEADLINE_MS);
    expect_told(QT_FAILED, 1, 10, CAUSE_LINK_LOST, TASK_NOT_STARTED);
}
END_TEST

START_TEST(a_client_that_leaves_takes_only_its_own_launches_along)
{
    launch(1, 10);
    launch(2, 20);
    expect_wanted(FAR);
    requests_client_gone(q, FAR, 1);
    news(QT_HOST_UP);
    expect_sent(QT_LAUNCH, FAR, 2, 20);
    requests_client_gone(q, FAR, 2);
    expect_sent(QT_CLIENT_GONE, FAR, 2, 0);
    ck_assert_uint_eq(requests_due(q), NEVER);
}
END_TEST

START_TEST(a_backlog_refuses_launches_first_and_signals_last)
{
    news(QT_HOST_UP);
    waiting = 64 * MIB + 1;
    launch(1, 10);
    expect_told(QT_FAILED, 1, 10, CAUSE_LIMIT_REACHED, TASK_NOT_STARTED);
    ck_assert(send_at(0, QT_SIGNAL, FAR, 1, 9));
    expect_sent(QT_SIGNAL, FAR, 1, 9);
    waiting = 512 * MIB + 1;
    ck_assert(!send_at(0, QT_SIGNAL, FAR, 1, 9));
}
END_TEST

START_TEST(an_unknown_request_is_answered_and_goes_no_further)
{
    ck_assert(send_at(0, QT_UNKNOWN_MSG, FAR, 1, 10));
    expect_told(QT_FAILED, 1, 10, CAUSE_VERSION_MISMATCH, TASK_NOT_STARTED);
    ck_assert_uint_eq(requests_due(q), NEVER);
}
END_TEST

START_TEST(news_that_makes_no_sense_here_changes_nothing)
{
    news(QT_HOST_UP);
    news(QT_HOST_GONE + 1);
    news(QT_HOST_GONE);
    requests_news(q, &(qt_host_news){HOSTS + 1, QT_HOST_UP, NULL, ""});
    launch(1, 10);
    expect_sent(QT_LAUNCH, FAR, 1, 10);
}
END_TEST

SUITE(requests)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_test(tc, launches_wait_for_their_host_and_then_go_once_and_in_order);
    tcase_add_test(tc, only_a_launch_on_another_host_starts_an_agent);
    tcase_add_test(tc, a_host_that_does_not_come_up_started_nothing_and_is_tried_again);
    tcase_add_test(tc, trouble_is_told_once_for_each_cause_and_to_whoever_comes_later);
    tcase_add_test(tc, on_a_lost_host_only_a_launch_that_was_held_is_known_not_to_have_started);
    tcase_add_test(tc, a_request_ends_by_its_own_answer_and_no_other);
    tcase_add_test(tc, each_unanswered_request_fails_once_at_its_own_deadline);
    tcase_add_test(tc, a_held_launch_expires_with_its_hosts_cause_and_never_starts);
    tcase_add_test(tc, a_suspension_gives_requests_their_whole_time_again);
    tcase_add_test(tc, a_client_that_leaves_takes_only_its_own_launches_along);
    tcase_add_test(tc, a_backlog_refuses_launches_first_and_signals_last);
    tcase_add_test(tc, an_unknown_request_is_answered_and_goes_no_further);
    tcase_add_test(tc, news_that_makes_no_sense_here_changes_nothing);
}
