#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/descendants.h"
#include "lib/util/spawn.h"
#include "tests/unit/unit.h"

struct shell {
    struct lineage lineage;
    int output;
};

/* Returns once SCRIPT has printed LINES empty lines. */
static struct shell start(const char *script, uint64_t mark, int lines)
{
    char *argv[] = {"bash", "-c", (char *)script, NULL};
    struct error err;
    int ends[2];
    char byte;

    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);

    struct spawn s = {.argv = argv, .fds = {-1, ends[1]}, .fd_count = 2, .group = SPAWN_OWN_GROUP};
    s.mark = mark;

    struct shell sh = {{.pid = spawn(&s, NULL, &err), .mark = mark}, ends[0]};
    close(ends[1]);
    while (lines--)
        ck_assert_int_eq(read(sh.output, &byte, 1), 1);
    return sh;
}

static unsigned signal_now(const struct lineage *l, int sig)
{
    struct proc_table *table = proc_table_take();
    unsigned count = descendants_signal(table, l, sig);

    proc_table_free(table);
    return count;
}

static void reap(struct shell *sh)
{
    waitpid(sh->lineage.pid, NULL, 0);
    sh->lineage.reaped = true;
}

static void end(const struct shell *sh)
{
    char byte;

    while (signal_now(&sh->lineage, SIGKILL))
        usleep(1000);
    ck_assert_int_eq(read(sh->output, &byte, 1), 0);
    close(sh->output);
}

/* With _i = 1, the user has a limit of their own where the mark would go. */
START_TEST(a_mark_finds_an_orphan_in_another_session_and_no_other_task)
{
    static const char script[] = "setsid env -i /bin/sh -c 'echo; exec /bin/sleep 200' &";
    uint64_t outer = lineage_new_mark();

    if (_i)
        ck_assert_int_eq(setrlimit(RLIMIT_RTTIME, &(struct rlimit){200000, 200000}), 0);
    lineage_take_mark(outer);

    struct shell one = start(script, lineage_new_inner_mark(), 1);
    struct shell other = start(script, lineage_new_inner_mark(), 1);
    lineage_take_mark(lineage_new_mark());
    reap(&one);
    reap(&other);
    ck_assert_uint_eq(signal_now(&(struct lineage){.mark = outer}, 0), 2);
    end(&one);
    ck_assert_uint_eq(signal_now(&other.lineage, 0), 1);
    end(&other);
}
END_TEST

START_TEST(what_a_signal_orphans_is_found_again)
{
    struct shell sh = start("setsid sh -c 'trap \"\" TERM; echo; exec sleep 200' & wait", 0, 1);

    sh.lineage.mark = lineage_new_mark();
    ck_assert_uint_eq(signal_now(&sh.lineage, SIGTERM), 2);
    reap(&sh);
    ck_assert_uint_eq(signal_now(&sh.lineage, 0), 1);
    end(&sh);
}
END_TEST

START_TEST(writers_and_members_of_a_group_are_named)
{
    struct shell sh = start("for i in 1 2 3 4 5; do sleep 200 & done; echo", 0, 1);
    ino_t pipe = pipe_identity(sh.output);
    struct buf writers = {0};
    struct buf members = {0};

    reap(&sh);

    struct proc_table *table = proc_table_take();
    ck_assert_uint_eq(proc_table_name_writers(table, &pipe, 1, &writers), 5);
    ck_assert_uint_eq(descendants_name_work(table, &sh.lineage, &members), 5);
    ck_assert_str_eq(buf_str(&writers), buf_str(&members));
    ck_assert_ptr_nonnull(strstr(buf_str(&writers), ") and 2 more"));
    end(&sh);
    proc_table_free(table);
    buf_free(&writers);
    buf_free(&members);
}
END_TEST

static struct proc_table *no_table(void *arg)
{
    ck_abort_msg("a table was taken");
    return arg;
}

START_TEST(work_is_what_a_task_has_left_in_any_group_but_not_its_daemons)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct shell daemon = start("setsid sh -c 'echo; exec sleep 200' &", lineage_new_mark(), 1);
    struct shell job = start("set -m; sh -c 'echo; exec sleep 200' &", lineage_new_mark(), 1);
    struct shell unmarked = start("sleep 200 & echo", 0, 1);

    reap(&daemon);
    reap(&job);
    reap(&unmarked);
    ck_assert(!lineage_has_work(&daemon.lineage, no_table, NULL));
    ck_assert(lineage_has_work(&job.lineage, no_table, NULL));
    ck_assert(lineage_has_work(&unmarked.lineage, no_table, NULL));
    end(&job);
    wait(NULL);
    ck_assert(!lineage_has_work(&job.lineage, no_table, NULL));
    end(&daemon);
    end(&unmarked);
}
END_TEST

START_TEST(soft_limits_are_cut_to_the_hard_ones)
{
    struct softlimits wanted = {0};
    struct softlimits got;

    ck_assert_int_eq(setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){100, 200}), 0);
    softlimits_set(&wanted, RLIMIT_MSGQUEUE, RLIM64_INFINITY);
    softlimits_set(&wanted, RLIMIT_NOFILE, 77);
    softlimits_apply(&wanted);
    softlimits_read(&got);
    ck_assert_uint_eq(got.value[RLIMIT_MSGQUEUE], 200);
    ck_assert_uint_eq(got.value[RLIMIT_NOFILE], 77);
    ck_assert(!softlimits_has(&got, RLIMIT_RTTIME));
}
END_TEST

SUITE(descendants)
{
    tcase_add_loop_test(tc, a_mark_finds_an_orphan_in_another_session_and_no_other_task, 0, 2);
    tcase_add_test(tc, what_a_signal_orphans_is_found_again);
    tcase_add_test(tc, writers_and_members_of_a_group_are_named);
    if (!UNDER_QEMU)
        tcase_add_test(tc, work_is_what_a_task_has_left_in_any_group_but_not_its_daemons);
    tcase_add_test(tc, soft_limits_are_cut_to_the_hard_ones);
}
