#include <signal.h>
#include <string.h>

#include "lib/client/fanout.h"
#include "tests/unit/fake_job.h"
#include "tests/unit/unit.h"

/* We are on node 1. Node 2 has 4 below it, and that has 5. The parent of 6 is no member. */
static qt_member members[] = {{1, 0, "n1"}, {2, 1, "n2"}, {4, 2, "n4"}, {5, 4, "n5"}, {6, 3, "n6"}};

static struct fanout *fanout;
static struct fake_task own, inner, leaf;
static struct buf heard;

static void on_arrival(void *arg, const qt_step_msg *m)
{
    (void)arg;
    buf_printf(&heard, "%u %s;", m->node,
               m->content.type == QT_TROUBLE ? CONTENT(m).report.observed : "message");
}

static void set_up(void)
{
    qt_branches branches = {.helper = "helper", .members = {COUNT_OF(members), members}};
    struct buf command = {0};

    fanout = fanout_create(fake_job_open(1), &branches, on_arrival, NULL);
    own = fake_job_expect_launch(&command);
    ck_assert_str_eq(buf_str(&command), "helper 1 n1");
    inner = fake_job_expect_launch(&command);
    ck_assert_str_eq(buf_str(&command), "helper 2 n2");
    leaf = fake_job_expect_launch(&command);
    ck_assert_str_eq(buf_str(&command), "helper 6 n6");
    ck_assert(fake_job_is_quiet());
    buf_free(&command);
}

static void tear_down(void)
{
    fanout_destroy(fanout);
    fake_job_close();
    buf_free(&heard);
}

static qt_step_msg expect_down(struct fake_task t, qt_step_msg_type type)
{
    qt_data input = BODY(fake_task_expect(t, QT_INPUT)).input;
    struct buf bytes = buf_borrow(input.qt_data_val, input.qt_data_len);
    qt_step_msg m;

    ck_assert_int_eq(wire_take_step_msg(&bytes, &m), WIRE_OK);
    ck_assert(m.content.type == type && !bytes.len);
    return m;
}

static void start_all(void)
{
    fake_task_start(own, 1000);
    fake_task_start(inner, 1000);
    fake_task_start(leaf, 1000);

    qt_step_msg briefing = expect_down(inner, QT_BRANCHES);
    ck_assert_uint_eq(CONTENT(&briefing).branches.members.members_len, 2);
    ck_assert_str_eq(CONTENT(&briefing).branches.members.members_val[1].host, "n5");
    wire_free_step_msg(&briefing);
}

static void send_fence(unsigned node)
{
    fanout_send(fanout, &(qt_step_msg){.node = node, .content.type = QT_FENCE});
}

START_TEST(a_message_crosses_each_link_once)
{
    start_all();
    send_fence(5);
    ck_assert_uint_eq(expect_down(inner, QT_FENCE).node, 5);
    send_fence(3);
    send_fence(QT_EVERY_NODE);
    expect_down(own, QT_FENCE);
    expect_down(inner, QT_FENCE);
    expect_down(leaf, QT_FENCE);
}
END_TEST

START_TEST(messages_from_members_arrive_however_they_are_cut)
{
    struct buf bytes = {0};

    start_all();
    for (unsigned node = 2; node <= 5; node++)
        wire_put_step_msg(&bytes, &(qt_step_msg){.node = node, .content.type = QT_FENCE});
    for (size_t i = 0; i < bytes.len; i++)
        fake_task_print(inner, 1, bytes.data + i, 1);
    ck_assert_str_eq(buf_str(&heard), "2 message;4 message;5 message;");
    buf_free(&bytes);
}
END_TEST

START_TEST(closing_follows_what_is_queued_and_is_done_when_all_have_exited)
{
    send_fence(6);
    fanout_close(fanout);
    send_fence(6);
    ck_assert(fake_job_is_quiet() && fanout_backlog(fanout));
    fake_task_start(leaf, 1000);
    expect_down(leaf, QT_FENCE);
    ck_assert_uint_eq(BODY(fake_task_expect(leaf, QT_INPUT)).input.qt_data_len, 0);
    fake_task_exit(leaf, 0, 0);
    fake_task_exit(own, 0, 0);
    ck_assert(!fanout_done(fanout));
    fake_task_exit(inner, 0, 0);
    ck_assert(fanout_done(fanout) && !fanout_backlog(fanout));
    ck_assert_str_eq(buf_str(&heard), "");
}
END_TEST

START_TEST(a_branch_that_fails_is_trouble_for_each_of_its_members_once)
{
    fake_task_trouble(inner, QT_FAILED, "refused");
    fake_task_trouble(inner, QT_HOST_LOST, "gone");
    fake_task_trouble(leaf, QT_HOST_LOST, "gone");
    send_fence(4);
    ck_assert_str_eq(buf_str(&heard), "2 refused;4 refused;5 refused;6 gone;");
    ck_assert(!fanout_done(fanout) && !fanout_backlog(fanout));
}
END_TEST

START_TEST(a_helper_that_leaves_early_is_trouble_even_with_status_0)
{
    start_all();
    fake_task_print(leaf, 2, "bye", 3);
    fake_task_exit(leaf, 0, 0);
    ck_assert_str_eq(buf_str(&heard),
                     "6 qtether's helper for this step exited with status 0: bye;");
}
END_TEST

START_TEST(a_helper_that_writes_something_else_is_ended)
{
    start_all();
    fake_task_print(leaf, 1, "Welcome to n6", 13);
    ck_assert_uint_eq(BODY(fake_task_expect(leaf, QT_END_TASK)).signal, SIGTERM);
    fake_task_exit(leaf, 143, SIGTERM);
    ck_assert_str_eq(buf_str(&heard),
                     "6 qtether's helper for this step wrote what is not a step message;");
}
END_TEST

SUITE(fanout)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_test(tc, a_message_crosses_each_link_once);
    tcase_add_test(tc, messages_from_members_arrive_however_they_are_cut);
    tcase_add_test(tc, closing_follows_what_is_queued_and_is_done_when_all_have_exited);
    tcase_add_test(tc, a_branch_that_fails_is_trouble_for_each_of_its_members_once);
    tcase_add_test(tc, a_helper_that_leaves_early_is_trouble_even_with_status_0);
    tcase_add_test(tc, a_helper_that_writes_something_else_is_ended);
}
