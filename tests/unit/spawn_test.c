#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/shell.h"
#include "lib/util/spawn_pool.h"
#include "tests/unit/unit.h"

/* A loop test's _i. */
enum way {
    FORKED,
    BLOCKING,
    POOLED,
    WAYS
};

struct child {
    pid_t pid;
    int outcome, output;
    struct spawn_failure failure;
};

static struct child start(enum way way, struct spawn s)
{
    struct spawn_ids ids = {0};
    struct child c = {.outcome = -1};
    struct error err;
    int ends[2];

    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    s.fds[0] = -1;
    s.fds[1] = s.fds[2] = ends[1];
    s.fd_count = 3;
    s.ids = s.ids ?: &ids;
    s.env = s.env ?: environ;
    c.pid = way == BLOCKING ? spawn_blocking(&s, &c.failure)
            : way == POOLED ? spawn_pooled(&s, sizeof(int), &c.outcome, &err)
                            : spawn(&s, &c.outcome, &err);
    ck_assert_int_gt(c.pid, 0);
    close(ends[1]);
    c.output = ends[0];
    return c;
}

/* Returns its status as a shell gives it. */
static int finish(const struct child *c, const char *expected)
{
    struct buf said = {0};
    int status;

    while (io_read_some(c->output, &said, 4096) > 0)
        continue;
    ck_assert_str_eq(buf_str(&said), expected);
    ck_assert_int_eq(waitpid(c->pid, &status, 0), c->pid);
    buf_free(&said);
    return spawn_shell_status(status);
}

START_TEST(a_child_starts_as_it_was_told_to)
{
    char *script = "pwd; umask; echo $A; test -e /dev/fd/9 || kill -USR1 $$";
    sigset_t blocked;

    dup2(STDERR_FILENO, 9);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGUSR1, _i == BLOCKING ? SIG_DFL : SIG_IGN);

    struct child c = start(_i, (struct spawn){
                                   .argv = (char *[]){"/bin/sh", "-c", script, NULL},
                                   .env = (char *[]){"A=b c", NULL},
                                   .cwd = "/no/such/directory",
                                   .fallback_cwd = "/dev",
                                   .sets_umask = true,
                                   .umask = 027,
                               });
    ck_assert_int_eq(finish(&c, "/dev\n0027\nb c\n"), EXIT_SIGNAL_BASE + SIGUSR1);
}
END_TEST

START_TEST(a_failure_names_its_step)
{
    struct spawn s = {.argv = (char *[]){"/no/such/program", NULL}, .env = environ};

    for (enum spawn_step step = SPAWN_CHDIR; step <= SPAWN_EXEC; step++) {
        int status;

        s.cwd = step == SPAWN_CHDIR ? "/dev/null" : "/";

        struct child c = start(_i, s);
        waitpid(c.pid, &status, 0);
        ck_assert(_i == BLOCKING || spawn_failed(c.outcome, &c.failure));
        ck_assert_int_eq(c.failure.step, step);
        ck_assert_int_eq(c.failure.errnum, step == SPAWN_CHDIR ? ENOTDIR : ENOENT);
        ck_assert_int_eq(WEXITSTATUS(status), step == SPAWN_CHDIR ? 126 : 127);
    }
}
END_TEST

static void make_file(const char *path, mode_t mode)
{
    static const char script[] = "echo \"$0\" \"$@\"\n";
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, mode);

    ck_assert_int_eq(io_write_all(fd, script, strlen(script)), 0);
    close(fd);
}

/* "script" has no "#!". */
START_TEST(a_program_is_looked_up_in_the_path_of_its_own_environment)
{
    static const struct {
        char *name, *path, *says;
        int status;
    } cases[] = {
        {"echo", "PATH=/nowhere:/dev/null:.:/usr/bin:/bin", "a b\n", 0},
        {"echo", "PATH=.:/nowhere", "", 126},
        {"script", "PATH=/nowhere:.", "./script a b\n", 0},
        {"script", "PATH=/nowhere:", "script a b\n", 0},
        {"./script", "PATH=/nowhere", "./script a b\n", 0},
        {"missing", "PATH=.:/nowhere", "", 127},
        {"", "PATH=/bin", "", 127},
        {"echo", "NO_PATH=", "a b\n", 0},
    };
    char directory[] = "/var/tmp/qtether-spawn.XXXXXX";

    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    make_file("echo", 0600);
    make_file("script", 0700);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct child c = start(_i, (struct spawn){
                                       .argv = (char *[]){cases[i].name, "a", "b", NULL},
                                       .env = (char *[]){cases[i].path, NULL},
                                   });
        ck_assert_int_eq(finish(&c, cases[i].says), cases[i].status);
    }
    ck_assert(unlink("echo") == 0 && unlink("script") == 0 && rmdir(directory) == 0);
}
END_TEST

START_TEST(setsid_becomes_its_program_as_in_a_script)
{
    char *argv[] = {"setsid", "/bin/sh", "-c", "echo said; exit 3", NULL};
    struct spawn_ids ids = {0};
    struct child c = start(
        _i, (struct spawn){.argv = argv, .group = spawn_group_as_in_script(argv), .ids = &ids});

    ck_assert_int_eq(finish(&c, "said\n"), 3);
    ck_assert_int_eq(ids.pid, c.pid);
    ck_assert(ids.group != c.pid && ids.group != getpgrp());
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1); /* the group's founder was reaped */
    ck_assert_int_eq(spawn_group_as_in_script(argv + 1), SPAWN_OWN_GROUP);
}
END_TEST

START_TEST(an_end_carries_what_the_child_and_its_children_used)
{
    char *argv[] = {"/bin/sh", "-c", "dd if=/dev/zero of=/dev/null bs=32M count=2; exit 4", NULL};
    struct child c = start(FORKED, (struct spawn){.argv = argv});
    struct spawn_end end;

    ck_assert_int_eq(spawn_reap(c.pid, 0, &end), c.pid);
    ck_assert_int_eq(spawn_shell_status(end.status), 4);
    ck_assert_uint_gt(end.cpu_us, 0);
    ck_assert(end.max_rss_bytes >= 30 << 20 && end.max_rss_bytes < 1 << 30);
}
END_TEST

/* Wherever the cut falls: in a run of spaces, in a character, and before what looks like an option.
 * The line's own $* is empty, as a short line's is. */
START_TEST(a_shell_gets_a_line_whole_that_is_too_long_for_one_argument)
{
    static const char *const shells[] = {"/bin/sh", "/bin/bash", "/bin/tcsh"};
    static const char tail[] = "a  -\xc3\xa9*$b";

    for (size_t cut = 0; access(shells[_i], X_OK) == 0 && cut < sizeof tail; cut++) {
        char *line = xasprintf("%*s'%s'", 131070 - (int)cut, "/bin/echo -n $* ", tail);
        struct strv argv = {0};

        shell_command(&argv, shells[_i], line);

        struct child c =
            start(FORKED, (struct spawn){.argv = argv.v,
                                         .env = (char *[]){"LANG=C.UTF-8", "HOME=/", NULL}});
        ck_assert_int_eq(finish(&c, tail), 0);
        strv_free(&argv);
        free(line);
    }
}
END_TEST

static int hang_until_continued(void *unused)
{
    (void)unused;
    return kill(getpid(), SIGSTOP);
}

/* There are more of them than threads, and the words are changed while they wait. */
START_TEST(pooled_children_that_hang_before_their_exec_hold_up_no_other)
{
    struct child children[5];
    char word[] = "0";

    for (size_t i = 0; i < COUNT_OF(children); i++, word[0]++) {
        children[i] = start(POOLED, (struct spawn){.argv = (char *[]){"echo", "-n", word, NULL},
                                                   .prepare = hang_until_continued});
        ck_assert_int_eq(waitpid(children[i].pid, NULL, WUNTRACED), children[i].pid);
    }
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        kill(children[i].pid, SIGCONT);
        ck_assert_int_eq(finish(&children[i], (char[]){(char)('0' + i), 0}), 0);
    }
}
END_TEST

static int quit(void *unused)
{
    (void)unused;
    return kill(getpid(), SIGQUIT);
}

START_TEST(a_child_in_our_memory_dumps_no_core)
{
    struct child c =
        start(POOLED, (struct spawn){.argv = (char *[]){"true", NULL}, .prepare = quit});
    int status;

    ck_assert_int_eq(waitpid(c.pid, &status, 0), c.pid);
    ck_assert_int_eq(status, W_EXITCODE(EXIT_SIGNAL_BASE + SIGQUIT, 0));
}
END_TEST

SUITE(spawn)
{
    tcase_add_loop_test(tc, a_shell_gets_a_line_whole_that_is_too_long_for_one_argument, 0, 3);
    tcase_add_loop_test(tc, a_child_starts_as_it_was_told_to, 0, WAYS);
    tcase_add_loop_test(tc, a_failure_names_its_step, 0, UNDER_QEMU ? 1 : WAYS);
    tcase_add_loop_test(tc, a_program_is_looked_up_in_the_path_of_its_own_environment, 0, WAYS);
    tcase_add_loop_test(tc, setsid_becomes_its_program_as_in_a_script, 0, WAYS);
    tcase_add_test(tc, pooled_children_that_hang_before_their_exec_hold_up_no_other);
    tcase_add_test(tc, a_child_in_our_memory_dumps_no_core);
    tcase_add_test(tc, an_end_carries_what_the_child_and_its_children_used);
}
