/* A worker's pool with real tasks, on a clock that moves only when a test says so. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "farm/worker/task_pool.h"
#include "lib/util/io.h"
#include "tests/unit/unit.h"

enum {
    TIMEOUT_MS = 60000,
    STEP_MS = 1000,
    HOUR_MS = 3600000
};

static _Atomic uint64_t now = 1;
static qt_brief brief = {.shell = "", .timeout_ms = TIMEOUT_MS};
static struct task_pool *pool;
static struct buf heard;
static int farm_msgs;

static uint64_t read_clock(void)
{
    return now;
}

static void add(uint64_t id, const char *command)
{
    task_pool_add(pool, &(qt_run){id, 1, xstrdup(command), xstrdup(""), xstrdup(""),
                                  .name = xstrdup(""), .cwd = xstrdup("")});
}

/* The suite's time limit is the deadline. */
static void await_file(const char *name)
{
    while (unlink(name) < 0)
        poll(NULL, 0, 5);
}

static qt_farm_msg hear(qt_farm_msg_type type)
{
    qt_farm_msg farm_msg;

    while (wire_take_farm_msg(&heard, &farm_msg) == WIRE_MORE)
        ck_assert_int_gt(io_read_some(farm_msgs, &heard, 4096), 0);
    ck_assert_int_eq(farm_msg.content.type, type);
    return farm_msg;
}

static void hear_result(uint64_t id, qt_ending ending)
{
    qt_farm_msg farm_msg = hear(QT_RESULT);

    ck_assert_uint_eq(FARM_MSG(&farm_msg).result.id, id);
    ck_assert_int_eq(FARM_MSG(&farm_msg).result.ending, ending);
    wire_free_farm_msg(&farm_msg);
}

static bool is_silent(void)
{
    return !heard.len && !poll(&(struct pollfd){.fd = farm_msgs, .events = POLLIN}, 1, 0);
}

/* One thread, in which task 1 runs until start_second(). */
static void begin(void)
{
    sigset_t all;
    int ends[2];

    brief.cwd = xasprintf("%s/qtether-pool.XXXXXX", io_temp_directory());
    ck_assert(mkdtemp(brief.cwd) && chdir(brief.cwd) == 0);
    ck_assert(pipe2(ends, O_CLOEXEC) == 0 && dup2(ends[1], STDOUT_FILENO) == STDOUT_FILENO);
    farm_msgs = ends[0];
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    pool = task_pool_new(1, &brief, "n1", read_clock);
    add(1, ": >first; until [ -e go ]; do sleep 0.01; done; rm go");
    await_file("first");
    add(2, ": >second; exec sleep 600");
}

static void start_second(void)
{
    close(open("go", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    await_file("second");
}

static void end(void)
{
    while (task_pool_tend(pool).busy)
        poll(NULL, 0, 5);
    task_pool_free(pool);
    ck_assert(is_silent());
    ck_assert_int_eq(rmdir(brief.cwd), 0);
    free(brief.cwd);
    buf_free(&heard);
}

/* The first to run after it is the main thread (_i = 0) or the task's. */
START_TEST(a_suspension_counts_against_no_time_limit)
{
    begin();
    now += HOUR_MS;
    if (_i == 0)
        task_pool_tend(pool);
    start_second();
    for (unsigned ms = STEP_MS; ms < TIMEOUT_MS; ms += STEP_MS) {
        now += STEP_MS;
        task_pool_tend(pool);
    }
    hear_result(1, QT_BY_ITSELF);
    task_pool_describe(pool);

    qt_farm_msg farm_msg = hear(QT_DOINGS);
    ck_assert_uint_eq(FARM_MSG(&farm_msg).doings.doings_len, 1);
    ck_assert_uint_eq(FARM_MSG(&farm_msg).doings.doings_val->age_ms, TIMEOUT_MS - STEP_MS);
    wire_free_farm_msg(&farm_msg);
    now += STEP_MS;
    while (task_pool_tend(pool).busy)
        poll(NULL, 0, 5);
    hear_result(2, QT_BY_TIMEOUT);
    end();
}
END_TEST

/* What it cuts short is left unanswered, and so is lost and run again. */
START_TEST(a_worker_that_must_end_first_sends_the_results_that_it_holds)
{
    begin();
    for (uint64_t id = 3; id <= 6; id++)
        add(id, "true");
    start_second();
    ck_assert(is_silent());
    task_pool_stop(pool, true);
    ck_assert(!is_silent());
    hear_result(1, QT_BY_ITSELF);
    end();
}
END_TEST

SUITE(task_pool)
{
    tcase_add_loop_test(tc, a_suspension_counts_against_no_time_limit, 0, 2);
    tcase_add_test(tc, a_worker_that_must_end_first_sends_the_results_that_it_holds);
}
