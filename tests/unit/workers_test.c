#include <signal.h>
#include <string.h>

#include "farm/gateway/workers.h"
#include "lib/util/paths.h"
#include "plugin/scheduler.h"
#include "tests/unit/fake_job.h"
#include "tests/unit/unit.h"

/* A task takes two slots, so the last host gets no worker. */
static qt_host host_list[] = {
    {.name = "n1", .slots = 4}, {.name = "n2", .slots = 3}, {.name = "n3", .slots = 1}};
static const qt_hosts hosts = {.list = {COUNT_OF(host_list), host_list}};
static const struct job job = {.scheduler = SCHEDULER_LOCAL};

static struct loop *loop;
static struct workers *workers;
static struct fake_task first, second;
static struct buf heard;
static bool crowded;

#define ASSERT_HEARD(text)                                                                         \
    do {                                                                                           \
        ck_assert_str_eq(buf_str(&heard), text);                                                   \
        heard.len = 0;                                                                             \
    } while (0)

static void on_farm_msg(void *arg, const qt_farm_msg *m)
{
    static const char *const names[] = {
        [QT_STARTING] = "starting", [QT_DOWN] = "down",     [QT_WARNING] = "warning",
        [QT_READY] = "ready",       [QT_RESULT] = "result", [QT_UNKNOWN_FARM_MSG] = "unknown"};
    bool has_report = m->content.type < QT_READY;

    (void)arg;
    buf_printf(&heard, "%u.%u %s%s%s;", m->node, m->life, names[m->content.type],
               has_report ? ": " : "", has_report ? FARM_MSG(m).report.observed : "");
}

static bool is_crowded(void *arg)
{
    (void)arg;
    return crowded;
}

static void on_over(void *arg)
{
    (void)arg;
    buf_printf(&heard, "over;");
}

static void set_up(void)
{
    static const struct workers_ops ops = {on_farm_msg, is_crowded, on_over};
    qt_brief brief = {.cwd = "/", .shell = "", .slots_each = 2};
    struct buf command = {0};

    crowded = false;
    loop = loop_new();
    workers = workers_new(loop, fake_job_open(QT_MASTER), &job, &hosts, false, &ops, NULL);
    workers_send(workers, &(qt_farm_msg){.content = {QT_BRIEF, {.brief = brief}}});
    first = fake_job_expect_launch(&command);
    ck_assert_str_eq(buf_str(&command), PATH_WORKER " n1 2 0 0");
    second = fake_job_expect_launch(&command);
    ck_assert_str_eq(buf_str(&command), PATH_WORKER " n2 1 0 0");
    ck_assert(fake_job_is_quiet());
    buf_free(&command);
}

static void tear_down(void)
{
    ASSERT_HEARD("");
    workers_free(workers);
    fake_job_close();
    loop_free(loop);
    buf_free(&heard);
}

static void stop_once_sent(void *timer)
{
    if (fake_job_is_quiet())
        timer_in(*(struct timer **)timer, 1);
    else
        loop_stop(loop);
}

static void run_until_sent(void)
{
    struct timer *timer = timer_new(loop, stop_once_sent, &timer);

    timer_in(timer, 0);
    loop_run(loop);
    timer_free(timer);
}

/* The next INPUT holds COUNT farm messages of TYPE. */
static void expect_down(struct fake_task t, qt_farm_msg_type type, unsigned count)
{
    qt_data input = BODY(fake_task_expect(t, QT_INPUT)).input;
    struct buf bytes = buf_borrow(input.qt_data_val, input.qt_data_len);
    qt_farm_msg m;

    while (count--) {
        ck_assert_int_eq(wire_take_farm_msg(&bytes, &m), WIRE_OK);
        ck_assert_int_eq(m.content.type, type);
        wire_free_farm_msg(&m);
    }
    ck_assert_uint_eq(bytes.len, 0);
}

static void start(struct fake_task t)
{
    fake_task_start(t, 1000);
    expect_down(t, QT_BRIEF, 1);
}

static void say(struct fake_task t, qt_farm_msg_type type, unsigned count)
{
    struct buf bytes = {0};

    while (count--)
        wire_put_farm_msg(&bytes, &(qt_farm_msg){.content.type = type});
    fake_task_print(t, 1, bytes.data, bytes.len);
    buf_free(&bytes);
}

static void kill_and_restart_first(void)
{
    fake_task_exit(first, 137, SIGKILL);
    run_until_sent();
    first = fake_job_expect_launch(NULL);
    start(first);
}

START_TEST(what_was_meant_for_a_dead_worker_never_reaches_the_next)
{
    start(first);
    say(first, QT_READY, 1);
    workers_send(workers, &(qt_farm_msg){1, 1, {.type = QT_STOP}});
    kill_and_restart_first();
    say(first, QT_READY, 1);
    ASSERT_HEARD("1.1 ready;1.1 starting: the farm's worker was killed by signal 9;1.2 ready;");
    workers_send(workers, &(qt_farm_msg){1, 1, {.type = QT_STOP}});
    workers_send(workers, &(qt_farm_msg){1, 2, {.type = QT_RECALL}});
    workers_send(workers, &(qt_farm_msg){1, 2, {.type = QT_RECALL}});
    run_until_sent();
    expect_down(first, QT_RECALL, 2);
}
END_TEST

START_TEST(a_worker_that_keeps_dying_with_no_result_takes_its_host_down)
{
    start(first);
    for (unsigned deaths = 0; deaths < 32; deaths++) {
        if (deaths == 16)
            say(first, QT_RESULT, 1);
        kill_and_restart_first();
    }
    ck_assert_ptr_null(strstr(buf_str(&heard), "down"));
    heard.len = 0;
    fake_task_exit(first, 1, 0);
    ASSERT_HEARD("1.33 down: the farm's worker exited with status 1;");
}
END_TEST

START_TEST(a_host_that_is_lost_between_two_workers_gets_no_other)
{
    fake_task_trouble(first, QT_NOTICE, "slow");
    fake_task_exit(first, 1, 0);
    fake_task_trouble(first, QT_HOST_LOST, "gone");
    ASSERT_HEARD("1.1 warning: slow;1.1 starting: the farm's worker exited with status 1;"
                 "1.1 down: gone;");
    fake_task_exit(second, 1, 0);
    heard.len = 0;
    run_until_sent();
    ck_assert_uint_eq(fake_job_expect_launch(NULL).node, 2);
}
END_TEST

START_TEST(nothing_counts_that_a_worker_writes_after_garbage)
{
    start(first);
    fake_task_print(first, 1, "Welcome to n1", 13);
    ck_assert_uint_eq(BODY(fake_task_expect(first, QT_SIGNAL)).signal, SIGTERM);
    say(first, QT_RESULT, 1);
    fake_task_exit(first, 143, SIGTERM);
    ASSERT_HEARD("1.1 starting: the farm's worker wrote what is not our protocol, and was killed "
                 "by signal 15;");
}
END_TEST

START_TEST(a_crowded_farm_holds_back_credit)
{
    start(first);
    crowded = true;
    say(first, QT_READY, 8000);
    heard.len = 0;
    workers_resume(workers);
    ck_assert(fake_job_is_quiet());
    crowded = false;
    workers_resume(workers);
    ck_assert_uint_ge(BODY(fake_task_expect(first, QT_CREDIT)).credit, 8000 * 16UL);
}
END_TEST

START_TEST(a_dismissal_waits_only_for_workers_that_run)
{
    start(first);
    workers_send(workers, &(qt_farm_msg){1, 1, {.type = QT_INQUIRE}});
    workers_dismiss(workers);
    expect_down(first, QT_INQUIRE, 0);
    ASSERT_HEARD("");
    fake_task_exit(first, 0, 0);
    fake_task_trouble(second, QT_FAILED, "refused");
    ASSERT_HEARD("over;");
}
END_TEST

START_TEST(the_loss_of_the_job_is_one_report_for_all_hosts)
{
    struct report r;

    report_init(&r, CAUSE_AGENT_DIED, "n1", "closed");
    workers_lose_all(workers, &r);
    ASSERT_HEARD("0.0 down: closed;over;");
}
END_TEST

START_TEST(an_unknown_request_is_sent_back)
{
    start(first);
    workers_send(workers, &(qt_farm_msg){1, 1, {QT_UNKNOWN_FARM_MSG, {.unknown = 1234}}});
    ASSERT_HEARD("1.1 unknown;");
}
END_TEST

SUITE(workers)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_test(tc, what_was_meant_for_a_dead_worker_never_reaches_the_next);
    tcase_add_test(tc, a_worker_that_keeps_dying_with_no_result_takes_its_host_down);
    tcase_add_test(tc, a_host_that_is_lost_between_two_workers_gets_no_other);
    tcase_add_test(tc, nothing_counts_that_a_worker_writes_after_garbage);
    tcase_add_test(tc, a_crowded_farm_holds_back_credit);
    tcase_add_test(tc, a_dismissal_waits_only_for_workers_that_run);
    tcase_add_test(tc, the_loss_of_the_job_is_one_report_for_all_hosts);
    tcase_add_test(tc, an_unknown_request_is_sent_back);
}
