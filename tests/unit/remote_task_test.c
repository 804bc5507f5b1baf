#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/remote_task.h"
#include "tests/unit/fake_job.h"
#include "tests/unit/unit.h"

enum {
    WINDOW = 4000,
    TASKS = 4 /* the last on node 3, the others on node 2 */
};

static struct remote *remote;
static struct remote_task *tasks[TASKS];
static char names[TASKS] = {'a', 'b', 'c', 'd'};
static struct buf heard;

#define ASSERT_HEARD(text)                                                                         \
    do {                                                                                           \
        ck_assert_str_eq(buf_str(&heard), text);                                                   \
        heard.len = 0;                                                                             \
    } while (0)

static void on_started(void *name)
{
    buf_printf(&heard, "%c started;", *(char *)name);
}

static void on_output(void *name, int fd, const char *data, size_t len)
{
    buf_printf(&heard, "%c %d>%.*s;", *(char *)name, fd, (int)len, data);
}

static void on_held(void *name, const qt_held *held)
{
    buf_printf(&heard, "%c held %u;", *(char *)name, held->status);
}

static void on_ended(void *name, const struct remote_end *end)
{
    static const char *const hows[] = {"exited", "failed", "lost"};
    struct report r;

    remote_end_explain(end, CAUSE_UNKNOWN, "far", "it", &r);
    buf_printf(&heard, "%c %s%s: %s%s;", *(char *)name, hows[end->how],
               end->had_started ? "" : " unstarted", r.observed, end->leftover);
}

static void on_notice(void *name, const struct report *r)
{
    buf_printf(&heard, "%c notice %s;", *(char *)name, r->observed);
}

static void on_host_lost(void *name, const struct report *r)
{
    buf_printf(&heard, "%c idle %s;", *(char *)name, r->observed);
}

static void set_up(void)
{
    static const struct remote_task_ops ops = {.started = on_started,
                                               .output = on_output,
                                               .held = on_held,
                                               .ended = on_ended,
                                               .notice = on_notice,
                                               .host_lost = on_host_lost};

    remote = fake_job_open(QT_LEADER);
    for (unsigned i = 0; i < TASKS; i++)
        tasks[i] = remote_task_create(remote, i == TASKS - 1 ? 3 : 2, &ops, &names[i]);
}

static void tear_down(void)
{
    ASSERT_HEARD("");
    for (unsigned i = 0; i < TASKS; i++)
        remote_task_destroy(tasks[i]);
    fake_job_close();
    buf_free(&heard);
}

static struct fake_task launch(unsigned first, unsigned count)
{
    qt_task each[TASKS] = {0};
    qt_launch request = {.cwd = "", .window = WINDOW, .tasks = {count, each}};
    struct error err;

    ck_assert_int_eq(remote_launch(tasks + first, &request, &err), 0);
    return fake_job_expect_launch(NULL);
}

static struct fake_task run_first(unsigned credit)
{
    struct fake_task a = launch(0, 1);

    fake_task_start(a, credit);
    ASSERT_HEARD("a started;");
    return a;
}

START_TEST(one_message_launches_many_and_each_hears_its_own)
{
    struct fake_task a = launch(0, 3);
    struct fake_task c = {a.node, a.tag + 2};

    ck_assert(fake_job_is_quiet());
    ck_assert_int_eq(remote_task_state(tasks[2]), REMOTE_STARTING);
    fake_task_start(c, 0);
    ck_assert_int_eq(remote_task_state(tasks[2]), REMOTE_RUNNING);
    fake_task_print(c, 2, "x", 1);
    fake_task_say(c, (qt_body){QT_HELD, {.held = {.status = 3, .holders = ""}}});
    fake_task_exit(c, 3, 0);
    fake_task_exit(c, 4, 0);
    fake_task_exit(a, 127, 0);
    ck_assert_int_eq(remote_task_state(tasks[2]), REMOTE_IDLE);
    ASSERT_HEARD("c started;c 2>x;c held 3;c exited: it exited with status 3;"
                 "a exited unstarted: it exited with status 127;");
}
END_TEST

START_TEST(a_launch_over_a_limit_sends_nothing)
{
    char *cwd = xasprintf("%70000s", "");
    struct error err;

    ck_assert_int_eq(
        remote_launch(
            tasks, &(qt_launch){.cwd = cwd, .tasks = {1, &(qt_task){.wants_input = false}}}, &err),
        -1);
    ck_assert_ptr_nonnull(strstr(err.text, "over a limit"));
    ck_assert_int_eq(remote_task_state(tasks[0]), REMOTE_IDLE);
    free(cwd);
}
END_TEST

START_TEST(a_failure_ends_its_launch_and_a_loss_its_host)
{
    struct fake_task a = launch(0, 2);
    struct fake_task c = launch(2, 1);

    launch(3, 1);
    fake_task_start(c, 0);
    remote_task_abandon(tasks[0]);
    fake_task_trouble(a, QT_NOTICE, "slow");
    ASSERT_HEARD("c started;a notice slow;b notice slow;c notice slow;");
    fake_task_trouble(a, QT_FAILED, "refused");
    ASSERT_HEARD("b failed unstarted: refused;");
    fake_task_trouble((struct fake_task){a.node, 0}, QT_HOST_LOST, "gone");
    ASSERT_HEARD("a idle gone;b idle gone;c lost: gone;");
    ck_assert_int_eq(remote_task_state(tasks[3]), REMOTE_STARTING);
}
END_TEST

START_TEST(a_second_launch_inherits_nothing_from_the_first)
{
    struct fake_task first = run_first(0);

    remote_task_write(tasks[0], "old", 3);
    remote_task_close_input(tasks[0]);
    fake_task_exit(first, 137, SIGKILL);
    ASSERT_HEARD("a exited: it was killed by signal 9;");

    struct fake_task second = run_first(10);
    fake_task_print(first, 1, "stale", 5);
    fake_task_trouble(first, QT_FAILED, "stale");
    remote_task_write(tasks[0], "newer", 5);
    ck_assert_uint_eq(BODY(fake_task_expect(second, QT_INPUT)).input.qt_data_len, 5);
}
END_TEST

START_TEST(signals_wait_for_the_start)
{
    remote_task_signal(tasks[0], SIGSTOP);

    struct fake_task a = launch(0, 1);
    remote_task_end(tasks[0], SIGTERM);
    remote_task_signal(tasks[0], SIGUSR1);
    remote_task_signal(tasks[0], SIGINT);
    remote_task_signal(tasks[0], SIGCONT);
    ck_assert(fake_job_is_quiet());
    fake_task_start(a, 0);
    ASSERT_HEARD("a started;");
    ck_assert_uint_eq(BODY(fake_task_expect(a, QT_SIGNAL)).signal, SIGINT);
    ck_assert_uint_eq(BODY(fake_task_expect(a, QT_SIGNAL)).signal, SIGUSR1);
    ck_assert_uint_eq(BODY(fake_task_expect(a, QT_END_TASK)).signal, SIGTERM);
    remote_task_signal(tasks[0], SIGCONT);
    ck_assert_uint_eq(BODY(fake_task_expect(a, QT_SIGNAL)).signal, SIGCONT);
}
END_TEST

START_TEST(a_signal_gets_past_stalled_input)
{
    struct fake_task a = run_first(0);

    remote_task_write(tasks[0], "stuck", 5);
    remote_task_signal(tasks[0], SIGTERM);
    fake_task_expect(a, QT_SIGNAL);
    ck_assert_uint_eq(remote_task_backlog(tasks[0]), 5);
}
END_TEST

START_TEST(input_arrives_whole_and_within_credit_and_ends_once)
{
    static char data[1 << 20];
    unsigned seed = (unsigned)_i;
    size_t written = 0, received = 0, granted = 0;
    unsigned ends = 0;
    struct fake_task a = launch(0, 1);

    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i % 251);
    for (bool started = false; !ends;) {
        size_t amount = (size_t)rand_r(&seed) % (2UL * QT_DATA_MAX);

        if (rand_r(&seed) % 2) {
            amount = MIN(amount, sizeof data - written);
            remote_task_write(tasks[0], data + written, amount);
            if ((written += amount) == sizeof data)
                remote_task_close_input(tasks[0]);
        } else {
            if (started)
                fake_task_say(a, (qt_body){QT_CREDIT, {.credit = (unsigned)amount}});
            else
                fake_task_start(a, (unsigned)amount);
            started = true;
            granted += amount;
        }
        while (!fake_job_is_quiet()) {
            qt_data input = BODY(fake_task_expect(a, QT_INPUT)).input;

            ck_assert(started && !ends);
            ck_assert(!input.qt_data_len ||
                      !memcmp(input.qt_data_val, data + received, input.qt_data_len));
            received += input.qt_data_len;
            ends += !input.qt_data_len;
        }
        ck_assert_uint_eq(received, MIN(written, granted));
        ck_assert_uint_eq(remote_task_backlog(tasks[0]), written - received);
    }
    ck_assert_uint_eq(received, sizeof data);
    remote_task_close_input(tasks[0]);
    remote_task_write(tasks[0], "late", 4);
    ASSERT_HEARD("a started;");
}
END_TEST

START_TEST(credit_goes_back_in_quarters_of_the_window)
{
    struct fake_task a = run_first(0);

    remote_task_consumed(tasks[0], WINDOW / 4 - 1);
    ck_assert(fake_job_is_quiet());
    remote_task_consumed(tasks[0], 5);
    ck_assert_uint_eq(BODY(fake_task_expect(a, QT_CREDIT)).credit, WINDOW / 4 + 4);
    remote_task_consumed(tasks[0], 5);
    remote_task_abandon(tasks[0]);
    remote_task_consumed(tasks[0], WINDOW);
    fake_task_exit(a, 0, 0);
}
END_TEST

static void take_pairs(void *name, struct buf *gathered, size_t added)
{
    buf_printf(&heard, "%c +%zu;", *(char *)name, added);
    buf_drop(gathered, gathered->len / 2 * 2);
}

START_TEST(a_program_of_ours_has_its_stdout_gathered_and_the_end_of_its_stderr_kept)
{
    static const struct remote_task_ops ops = {.gathered = take_pairs, .ended = on_ended};
    char *noise = xasprintf("%*s", WINDOW, "why");

    remote_task_destroy(tasks[0]);
    tasks[0] = remote_task_create(remote, 2, &ops, names);

    struct fake_task a = launch(0, 1);
    fake_task_start(a, 0);
    fake_task_print(a, 1, "1", 1);
    fake_task_print(a, 1, "23", 2);
    ASSERT_HEARD("a +1;a +2;");
    fake_task_print(a, 2, noise, WINDOW);
    ck_assert_uint_eq(BODY(fake_task_expect(a, QT_CREDIT)).credit, WINDOW);
    fake_task_exit(a, 1, 0);

    char *expected = xasprintf("a exited: it exited with status 1: %600s3;", "why");
    ASSERT_HEARD(expected);
    free(expected);
    free(noise);
}
END_TEST

static void on_answer(void *name, const qt_msg *answer)
{
    buf_printf(&heard, "%c %s;", *(char *)name, answer->body.type == QT_HOSTS ? "hosts" : "failed");
}

START_TEST(a_request_is_answered_once_unless_it_is_cancelled)
{
    struct remote_request *requests[3];
    struct fake_task asked[3];

    for (unsigned i = 0; i < 3; i++) {
        requests[i] = remote_ask_hosts(remote, on_answer, &names[i]);
        asked[i] = (struct fake_task){QT_LEADER, fake_job_expect(QT_ASK_HOSTS)->tag};
    }
    remote_cancel(requests[2]);
    fake_task_trouble(asked[0], QT_NOTICE, "slow");
    fake_task_trouble(asked[1], QT_FAILED, "no");
    for (unsigned i = 0; i < 6; i++)
        fake_task_say(asked[i % 3], (qt_body){.type = QT_HOSTS});
    ASSERT_HEARD("b failed;a hosts;");
}
END_TEST

SUITE(remote_task)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_test(tc, one_message_launches_many_and_each_hears_its_own);
    tcase_add_test(tc, a_launch_over_a_limit_sends_nothing);
    tcase_add_test(tc, a_failure_ends_its_launch_and_a_loss_its_host);
    tcase_add_test(tc, a_second_launch_inherits_nothing_from_the_first);
    tcase_add_test(tc, signals_wait_for_the_start);
    tcase_add_test(tc, a_signal_gets_past_stalled_input);
    tcase_add_loop_test(tc, input_arrives_whole_and_within_credit_and_ends_once, 0, 8);
    tcase_add_test(tc, credit_goes_back_in_quarters_of_the_window);
    tcase_add_test(tc, a_program_of_ours_has_its_stdout_gathered_and_the_end_of_its_stderr_kept);
    tcase_add_test(tc, a_request_is_answered_once_unless_it_is_cancelled);
}
