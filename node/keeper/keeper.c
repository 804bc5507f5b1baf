/* qtether-keeper agent|leader ARGS...
 *     Keeps an agent or the leader. This is the process that the scheduler sees as its task, and
 *     Grid Engine kills the whole job if a task dies by a signal: so it blocks them all, and
 *     always exits. Whatever becomes of its child, it ends what that child started. An agent's
 *     last argument may be --clean-exit, which is for the keeper: see clean_exit.h.
 *
 * qtether-keeper hold COMMAND...
 *     Holds the local end of another agent's first hop, such as the scheduler's launcher, whose
 *     death would kill the job too. Sweeps pass it over, and it reads on when our own reader is
 *     gone.
 *
 * qtether-keeper shell SHELL WORD...
 *     Becomes SHELL, running the line that the words make. All are as from shell_encode(), so they
 *     pass unchanged through a site's starter, whether that evaluates its words or execs them. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/shell.h"
#include "lib/util/spawn.h"
#include "lib/wire/announcement.h"
#include "node/keeper/clean_exit.h"
#include "node/keeper/keeper.h"

enum {
    SWEEP_MS = 10000
}; /* a process that is stuck in the kernel may never go */

/* Returns the pid, or -1 with the reason on stdout: for the client that started a leader, or else
 * for an agent's parent. */
static pid_t start(const struct spawn *s, bool leader, int *outcome)
{
    struct error err;
    pid_t pid = spawn(s, outcome, &err);

    if (pid >= 0)
        return pid;

    enum cause cause = cause_of_errno(err.errnum);
    error_prefix(&err, "cannot start %s", basename(s->argv[0]));
    if (leader)
        dprintf(STDOUT_FILENO, "%s: %s\n", cause_name(cause), err.text);
    else
        announce_problem(STDOUT_FILENO, ANNOUNCED_FAILURE, cause, err.text);
    return -1;
}

/* Reaps orphans on the way. Returns the wait status of PID. */
static int finish(pid_t pid, int outcome, const char *program)
{
    struct spawn_failure failure;
    int status = 0;

    for (pid_t ended = 0; ended != pid && ended >= 0;)
        ended = wait(&status);
    if (spawn_failed(outcome, &failure))
        fprintf(stderr, "qtether: run %s: %s\n", program, strerror(failure.errnum));
    close(outcome);
    return status;
}

/* The command's input ends with its first output. Grid Engine's "builtin" client lingers for up to
 * a second after its task if its input is open or -nostdin is given, and at times if it ends too
 * early. */
static int hold(char **command)
{
    char data[4096];
    int input[2];
    int output[2];
    int outcome;
    ssize_t n;

    prctl(PR_SET_NAME, HOLDER_NAME);
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return EXIT_QTETHER;

    struct spawn s = {.argv = command, .fds = {input[0], output[1], output[1]}, .fd_count = 3};
    pid_t pid = start(&s, false, &outcome);
    if (pid < 0)
        return EXIT_QTETHER;
    close(input[0]);
    close(output[1]);
    while ((n = read(output[0], data, sizeof data)) > 0) {
        io_close(&input[1]);
        io_write_all(STDOUT_FILENO, data, (size_t)n);
    }
    return spawn_shell_status(finish(pid, outcome, command[0]));
}

static void end_descendants(bool spare_holders)
{
    uint64_t give_up = clock_ms() + SWEEP_MS;

    for (;;) {
        pid_t ended;

        while ((ended = waitpid(-1, NULL, WNOHANG)) > 0)
            continue;
        if (ended < 0 || !descendants_sweep(SIGKILL, spare_holders ? HOLDER_NAME : NULL) ||
            clock_ms() > give_up)
            break;
        usleep(2000);
    }
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

/* Runs the program again, to tell the rest of the job with the keys in its death notice. */
static void announce_death(const char *program, int status, int death_notice)
{
    char status_text[16];
    char *argv[] = {(char *)program, "--died", status_text, NULL};
    struct spawn s = {
        .argv = argv, .fds = {-1, 1, 2, -1, death_notice}, .fd_count = KEPT_DEATH_NOTICE_FD + 1};
    struct error err;
    int outcome;

    snprintf(status_text, sizeof status_text, "%d", status);

    pid_t pid = spawn(&s, &outcome, &err);
    if (pid > 0)
        finish(pid, outcome, program);
    else
        error_print(&err);
}

/* The client that started a leader is waiting for the end of these. */
static void let_go_of_client(void)
{
    io_let_go_of_output();
    close(KEPT_LISTENER_FD);
}

/* ARGV[0] is free for the program's name. Frees CLEAN_EXIT, which may be NULL. */
static int keep(char *program, char **argv, bool leader, struct clean_exit *clean_exit)
{
    int death_notice = memfd_create(DEATH_NOTICE_NAME, MFD_CLOEXEC);
    struct spawn s = {
        .argv = argv,
        .fds = {-1, 1, 2, leader ? KEPT_LISTENER_FD : -1, death_notice},
        .fd_count = KEPT_DEATH_NOTICE_FD + 1,
        .group = SPAWN_OWN_GROUP,
    };
    int outcome;

    argv[0] = program;
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t pid = start(&s, leader, &outcome);
    if (pid < 0) {
        clean_exit_disarm(clean_exit, false);
        return EXIT_QTETHER;
    }
    if (leader)
        let_go_of_client();
    if (chdir("/") < 0)
        perror("qtether: enter /");

    bool killed = clean_exit_watch(clean_exit, pid);
    int status = finish(pid, outcome, program);
    int code = killed ? KEPT_JOB_OVER : spawn_shell_status(status);
    bool ran = code != EXIT_NOT_FOUND && code != EXIT_CANNOT_RUN;
    clean_exit_disarm(clean_exit, ran);
    end_descendants(code != KEPT_JOB_OVER);
    if (code != KEPT_JOB_OVER && code != KEPT_LEFT)
        announce_death(program, status, death_notice);
    while (code != KEPT_JOB_OVER && wait(NULL) > 0)
        continue; /* for the holders, which the scheduler may end with this task */
    return ran ? 0 : code;
}

/* In a job with "-pty y", the shepherd gives each task a terminal that nobody types on. A command
 * that opened it as /dev/tty would be stopped, where under ssh it finds none. */
static void give_up_terminal(void)
{
    int terminal = getsid(0) == getpid() ? -1 : open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
    io_close(&terminal);
}

static int keep_agent(int argc, char **argv)
{
    bool exits_cleanly = !strcmp(argv[argc - 1], CLEAN_EXIT_ARGUMENT);

    give_up_terminal();
    if (exits_cleanly)
        argv[argc - 1] = NULL;
    return keep(PATH_AGENT, argv + 1, false, exits_cleanly ? clean_exit_arm() : NULL);
}

/* The starter has made the environment, so -f keeps csh and zsh from their start-up files. */
static int become_shell(char **words)
{
    struct buf shell = {0};
    struct buf line = {0};
    struct strv argv = {0};

    shell_decode(&shell, *words++);
    for (; *words; words++) {
        shell_decode(&line, *words);
        buf_add(&line, " ", 1);
    }

    const char *name = basename(buf_str(&shell));
    shell_command(&argv, name, buf_str(&line));
    if (strstr(name, "csh") || strstr(name, "zsh")) {
        free(argv.v[1]);
        argv.v[1] = xstrdup("-fc");
    }
    execv(buf_str(&shell), argv.v);

    int errnum = errno;
    fprintf(stderr, "qtether: run %s: %s\n", buf_str(&shell), strerror(errnum));
    strv_free(&argv);
    buf_free(&line);
    buf_free(&shell);
    return errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int main(int argc, char **argv)
{
    sigset_t all;

    if (argc > 2 && !strcmp(argv[1], "shell"))
        return become_shell(argv + 2);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    io_reserve_stdio();
    if (argc > 2 && !strcmp(argv[1], "hold"))
        return hold(argv + 2);
    if (argc > 2 && !strcmp(argv[1], "agent"))
        return keep_agent(argc, argv);
    if (argc > 2 && !strcmp(argv[1], "leader"))
        return keep(PATH_LEADER, argv + 1, true, NULL);
    fputs("qtether-keeper is started by qtether, and not by hand; see qtether(1)\n", stderr);
    return EXIT_USAGE;
}
