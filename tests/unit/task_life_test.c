/* A task's life, against processes that exist only here. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "lib/util/buf.h"
#include "lib/util/clock.h"
#include "lib/util/task_life.h"
#include "tests/unit/unit.h"

static struct task_life life;
static uint64_t now = 1000;
static bool runs = true, writer, work, unkillable;
static struct buf acts;

static bool signal_all(void *arg, int sig)
{
    bool any = runs || work;

    (void)arg;
    if (any && sig && sig != SIGCONT && !unkillable)
        buf_printf(&acts, "signal %d; ", sig);
    if (sig == SIGKILL && !unkillable)
        runs = work = false;
    return any;
}

static void stop_output(void *arg)
{
    (void)arg;
    buf_printf(&acts, "stop; ");
    task_life_output_closed(&life);
}

static bool has_writer(void *arg)
{
    (void)arg;
    return writer;
}

static bool has_work(void *arg)
{
    (void)arg;
    return work;
}

static void waiting(void *arg, enum task_wait what, bool is_long)
{
    (void)arg;
    buf_printf(&acts, "%s for %s; ", is_long ? "long" : "short",
               what == TASK_WAITS_FOR_WORK ? "work" : "writer");
}

static void begin(struct task_life rules)
{
    static const struct task_life_ops ops = {signal_all, stop_output, has_writer, has_work,
                                             waiting};

    life = rules;
    life.ops = rules.ops ? rules.ops : &ops;
    task_life_begin(&life, now);
}

static void start(struct task_life rules)
{
    begin(rules);
    task_life_started(&life);
}

/* Ticks only when asked to, as a driver with a timer does. Returns whether the task is over. */
static bool pass(uint64_t ms)
{
    uint64_t until = now + ms;

    for (uint64_t due; !task_life_is_over(&life) && (due = task_life_due(&life, now)) <= until;) {
        now = MAX(now, due);
        task_life_tick(&life, now);
    }
    now = until;
    return task_life_is_over(&life);
}

static void reap(int code, int sig)
{
    runs = false;
    task_life_reaped(&life, W_EXITCODE(code, sig), now);
}

static void expect(const char *wanted)
{
    ck_assert_str_eq(buf_str(&acts), wanted);
    buf_free(&acts);
}

START_TEST(it_is_over_when_it_is_reaped_and_read_and_its_work_has_ended)
{
    work = true;
    start((struct task_life){0});
    for (int i = 0; i < 3; i++) {
        int event = (_i / 2 + (_i % 2 ? i : 3 - i)) % 3; /* the six orders */

        ck_assert(!pass(100));
        if (event == 0)
            reap(7, 0);
        else if (event == 1)
            task_life_output_closed(&life);
        else
            work = false;
    }
    ck_assert(pass(0));
    ck_assert_int_eq(task_life_status(&life), W_EXITCODE(7, 0));
    ck_assert(!task_life_end(&life, SIGTERM, now));
    expect("");
}
END_TEST

START_TEST(a_command_that_is_as_under_ssh_waits_for_no_work)
{
    static const struct task_life_ops ops = {signal_all, stop_output, has_writer, NULL, NULL};

    work = true;
    start((struct task_life){.ops = &ops});
    reap(0, 0);
    task_life_output_closed(&life);
    ck_assert(pass(0));
    expect("");
}
END_TEST

START_TEST(a_wait_is_told_twice_and_never_given_up)
{
    start((struct task_life){0});
    writer = work = true;
    reap(0, 0);
    ck_assert(!pass(TASK_SHORT_WAIT_MS - 1));
    expect("");
    ck_assert(!pass(1));
    expect("short for writer; ");
    task_life_output_closed(&life);
    ck_assert(!pass(100 * (uint64_t)TASK_LONG_WAIT_MS));
    expect("long for work; ");
    work = false;
    ck_assert(pass(0));
    ck_assert_int_eq(task_life_status(&life), 0);
}
END_TEST

START_TEST(a_signal_that_cuts_a_wait_short_takes_the_success_away)
{
    start((struct task_life){0});
    ck_assert(task_life_signal(&life, SIGUSR1, now));
    work = true;
    writer = _i;
    reap(0, 0);
    ck_assert(task_life_signal(&life, SIGUSR1, now));
    ck_assert(!task_life_signal(&life, SIGINT, now));
    ck_assert(!pass(TASK_GRACE_MS - 1));
    expect("signal 2; ");
    ck_assert(pass(200));
    expect("signal 9; stop; ");
    ck_assert_int_eq(task_life_status(&life), W_EXITCODE(0, SIGINT));
    ck_assert(!life.killed);
}
END_TEST

START_TEST(the_first_process_decides_what_a_signal_means)
{
    start((struct task_life){0});
    ck_assert(task_life_signal(&life, SIGTERM, now));
    ck_assert(!pass(60000));
    work = true;
    reap(_i, 0);
    ck_assert_int_eq(pass(TASK_GRACE_MS + 200), _i);
    expect(_i ? "signal 9; stop; " : "short for work; ");
}
END_TEST

START_TEST(time_for_which_we_hold_it_up_does_not_count)
{
    start((struct task_life){.timeout_ms = 4000});
    pass(1000);
    task_life_hold(&life, now);
    now += 60000;
    task_life_tick(&life, now);
    task_life_release(&life, now);
    for (int i = 0; i < 2999; i++) { /* output that flows freely is no hold */
        task_life_hold(&life, now++);
        task_life_release(&life, now);
    }
    pass(0);
    expect("");
    pass(1);
    expect("signal 15; ");
    ck_assert(life.timed_out && !life.killed);
    ck_assert(!pass(TASK_GRACE_MS + 200));
    expect("signal 9; ");
    reap(0, SIGKILL);
    ck_assert(pass(100) && life.killed);
    expect("stop; ");
}
END_TEST

START_TEST(one_that_is_ended_before_it_starts_is_warned_when_it_does)
{
    begin((struct task_life){0});
    ck_assert(task_life_end(&life, SIGTERM, now));
    ck_assert(!pass(100));
    expect("");
    task_life_started(&life);
    expect("signal 15; ");
}
END_TEST

START_TEST(a_failure_takes_the_rest_with_it_if_that_is_the_rule)
{
    start((struct task_life){.all_or_nothing = true});
    work = true;
    reap(1, 0);
    ck_assert(pass(100));
    expect("signal 9; stop; ");
    ck_assert_int_eq(task_life_status(&life), W_EXITCODE(1, 0));
}
END_TEST

START_TEST(a_process_that_cannot_be_killed_is_given_up_or_outwaited)
{
    start((struct task_life){.outwaits_stuck = _i});
    work = unkillable = true;
    reap(0, 0);
    task_life_end(&life, SIGKILL, now);
    ck_assert(!pass(TASK_KILL_PATIENCE_MS - 1));
    ck_assert_int_eq(pass(60000), !_i);
    work = false;
    ck_assert(pass(5000));
    expect("stop; ");
    ck_assert_int_eq(task_life_status(&life), W_EXITCODE(0, SIGKILL));
}
END_TEST

SUITE(task_life)
{
    tcase_add_loop_test(tc, it_is_over_when_it_is_reaped_and_read_and_its_work_has_ended, 0, 6);
    tcase_add_test(tc, a_command_that_is_as_under_ssh_waits_for_no_work);
    tcase_add_test(tc, a_wait_is_told_twice_and_never_given_up);
    tcase_add_loop_test(tc, a_signal_that_cuts_a_wait_short_takes_the_success_away, 0, 2);
    tcase_add_loop_test(tc, the_first_process_decides_what_a_signal_means, 0, 2);
    tcase_add_test(tc, time_for_which_we_hold_it_up_does_not_count);
    tcase_add_test(tc, one_that_is_ended_before_it_starts_is_warned_when_it_does);
    tcase_add_test(tc, a_failure_takes_the_rest_with_it_if_that_is_the_rule);
    tcase_add_loop_test(tc, a_process_that_cannot_be_killed_is_given_up_or_outwaited, 0, 2);
}
