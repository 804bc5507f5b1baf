/* A worker's pool with real tasks, on a clock that moves only when a test says so. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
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

/* As it would come from the wire. Its texts may be NULL. */
static void add_run(qt_run run)
{
    char **texts[] = {&run.command, &run.output, &run.error, &run.name, &run.cwd};
    struct buf record = {0};
    qt_farm_msg copy;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = *texts[i] ? *texts[i] : "";
    wire_put_farm_msg(&record, &(qt_farm_msg){.content = {QT_RUN, {.run = run}}});
    ck_assert_int_eq(wire_take_farm_msg(&record, &copy), WIRE_OK);
    task_pool_add(pool, &FARM_MSG(&copy).run);
    buf_free(&record);
}

static void add(uint64_t id, char *command)
{
    add_run((qt_run){id, 1, .command = command});
}

#define WORDS(text) ((qt_words){sizeof(text), text})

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

static void make_pool(unsigned slots_to_bind)
{
    sigset_t all;
    int ends[2];

    brief.cwd = xasprintf("%s/qtether-pool.XXXXXX", io_temp_directory());
    ck_assert(mkdtemp(brief.cwd) && chdir(brief.cwd) == 0);
    ck_assert(pipe2(ends, O_CLOEXEC) == 0 && dup2(ends[1], STDOUT_FILENO) == STDOUT_FILENO);
    farm_msgs = ends[0];
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    pool = task_pool_new(&(struct worker_host){"n1", 1, slots_to_bind, false}, &brief, read_clock);
}

/* One thread, in which task 1 runs until start_second(). */
static void begin(void)
{
    make_pool(0);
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

/* Runs it to its end, and checks all that it prints. */
static void expect(qt_run run, unsigned status, const char *printed)
{
    struct buf text = {0};
    qt_farm_msg farm_msg;

    add_run(run);
    for (;;) {
        while (wire_take_farm_msg(&heard, &farm_msg) == WIRE_MORE)
            ck_assert_int_gt(io_read_some(farm_msgs, &heard, 4096), 0);
        if (farm_msg.content.type != QT_PRINTED)
            break;
        buf_add(&text, FARM_MSG(&farm_msg).printed.data.data_val,
                FARM_MSG(&farm_msg).printed.data.data_len);
        wire_free_farm_msg(&farm_msg);
    }
    ck_assert_int_eq(farm_msg.content.type, QT_RESULT);
    ck_assert_str_eq(buf_str(&text), printed);
    ck_assert_uint_eq(FARM_MSG(&farm_msg).result.status, status);
    wire_free_farm_msg(&farm_msg);
    buf_free(&text);
}

static void hear_returned(uint64_t id, bool has_fault)
{
    qt_farm_msg farm_msg = hear(QT_RETURNED);

    ck_assert_uint_eq(FARM_MSG(&farm_msg).returned.id, id);
    ck_assert_int_eq(FARM_MSG(&farm_msg).returned.fault != NULL, has_fault);
    wire_free_farm_msg(&farm_msg);
}

START_TEST(words_run_with_no_shell_by_the_path_of_their_task)
{
    make_pool(0);
    expect((qt_run){.argv = WORDS("printf\0[%s]\0$HOME *\0")}, 0, "[$HOME *][]");
    expect((qt_run){.argv = WORDS("true"), .variables = WORDS("PATH=/none")}, 127,
           "qtether: cannot run true: No such file or directory\n");
    expect((qt_run){.argv = WORDS("/dev/null")}, 126,
           "qtether: cannot run /dev/null: Permission denied\n");
    expect((qt_run){.argv = WORDS("absent"), .error = "err"}, 127, "");
    expect((qt_run){.command = "cat err; echo 'echo mine' >err; chmod +x err"}, 0,
           "qtether: cannot run absent: No such file or directory\n");
    expect((qt_run){.argv = WORDS("err"), .variables = WORDS("PATH=/none:")}, 0, "mine\n");
    expect((qt_run){.command = "rm err", .variables = WORDS("BASH_ENV=./err")}, 0, "mine\n");
    end();
}
END_TEST

START_TEST(the_variables_of_a_task_replace_those_of_the_farm)
{
    setenv("A", "farm", 1);
    setenv("QTETHER_TASK_NAME", "outer", 1);
    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    make_pool(0);
    expect((qt_run){.id = 7,
                    .command = "printenv A QTETHER_TASK_ID QTETHER_TASK_NAME CUDA_VISIBLE_DEVICES",
                    .name = "fit",
                    .variables = WORDS("A=first\0A=last\0QTETHER_TASK_ID=1"),
                    .hides_devices = true},
           0, "last\n7\nfit\n\n");
    expect((qt_run){.command = "printenv A QTETHER_CPUS_PER_TASK QTETHER_SLOT QTETHER_TASK_NAME"},
           1, "farm\n1\n0\n");
    end();
}
END_TEST

START_TEST(a_task_fails_for_its_own_directory_and_the_host_for_the_farms)
{
    make_pool(0);

    char *text =
        xasprintf("qtether: cannot enter the task's directory %s/sub: No such file or directory\n",
                  brief.cwd);
    expect((qt_run){.command = "pwd", .cwd = "sub"}, 1, text);
    expect((qt_run){.argv = WORDS("printenv\0PWD"), .cwd = "/usr/bin/..", .output = "out"}, 0, "");
    expect((qt_run){.command = "cat out; rm out"}, 0, "/usr\n");
    ck_assert_int_eq(rmdir(brief.cwd), 0);
    add_run((qt_run){.id = 1, .command = "pwd", .cwd = "sub"});
    hear_returned(1, true);
    ck_assert_int_eq(mkdir(brief.cwd, 0700), 0);
    free(text);
    end();
}
END_TEST

static void cancel(uint64_t id)
{
    task_pool_cancel(pool, id);
    while (is_silent() && task_pool_tend(pool).busy)
        poll(NULL, 0, 5);
}

START_TEST(placed_tasks_start_beside_the_count_with_the_lowest_free_slot_number)
{
    char *const show = "echo $QTETHER_SLOT $QTETHER_CPUS_PER_TASK $OMP_NUM_THREADS";
    qt_placement placement = {0};

    unsetenv("OMP_NUM_THREADS");
    begin();
    add_run((qt_run){.id = 3, .command = ": >third; exec sleep 600", .placement = &placement});
    await_file("third");
    expect((qt_run){.command = show, .cpus = 4, .placement = &placement}, 0, "2 4 4\n");
    cancel(2);
    hear_returned(2, false);
    cancel(1);
    hear_result(1, QT_BY_STOP);
    expect((qt_run){.command = show}, 0, "0 1\n");
    cancel(3);
    hear_result(3, QT_BY_STOP);
    end();
}
END_TEST

START_TEST(a_task_has_its_own_time_limit)
{
    make_pool(0);
    add_run((qt_run){.id = 1, .command = ": >first; exec sleep 600", .timeout_ms = STEP_MS});
    await_file("first");
    now += STEP_MS;
    while (task_pool_tend(pool).busy)
        poll(NULL, 0, 5);
    hear_result(1, QT_BY_TIMEOUT);
    end();
}
END_TEST

SUITE(task_pool)
{
    if (!UNDER_QEMU) {
        tcase_add_test(tc, words_run_with_no_shell_by_the_path_of_their_task);
        tcase_add_test(tc, a_task_fails_for_its_own_directory_and_the_host_for_the_farms);
    }
    tcase_add_test(tc, the_variables_of_a_task_replace_those_of_the_farm);
    tcase_add_test(tc, placed_tasks_start_beside_the_count_with_the_lowest_free_slot_number);
    tcase_add_test(tc, a_task_has_its_own_time_limit);
    tcase_add_loop_test(tc, a_suspension_counts_against_no_time_limit, 0, 2);
    tcase_add_test(tc, a_worker_that_must_end_first_sends_the_results_that_it_holds);
}
