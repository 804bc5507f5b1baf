#include "lib/base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/io.h"

_Noreturn static void fail(int outcome, enum spawn_step step, int errnum)
{
    struct spawn_failure failure = {step, errnum};

    if (outcome >= 0)
        io_write_all(outcome, &failure, sizeof failure);
    _exit(step == SPAWN_EXEC && errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Puts FDS[I] on descriptor I, whatever they overlap, and closes all others. */
static int arrange_fds(int *fds, int count)
{
    for (int i = 0; i < count; i++) {
        if (fds[i] < 0)
            fds[i] = open("/dev/null", O_RDWR);
        if (fds[i] >= 0 && fds[i] < count)
            fds[i] = fcntl(fds[i], F_DUPFD, count);
        if (fds[i] < 0)
            return -1;
    }
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], i) < 0)
            return -1;
    io_close_from(count);
    return 0;
}

static void reset_signals(void)
{
    sigset_t none;

    for (int sig = 1; sig < 32; sig++)
        signal(sig, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

_Noreturn static void become(const struct spawn *s, int outcome)
{
    int fds[SPAWN_FDS_MAX + 1];
    int count = MAX(s->fd_count, 3);

    if (s->group == SPAWN_OWN_SESSION)
        setsid();
    else if (s->group == SPAWN_OWN_GROUP)
        setpgid(0, 0);
    for (int i = 0; i < count; i++)
        fds[i] = i < s->fd_count ? s->fds[i] : -1;
    fds[count] = outcome;
    /* Before anything that can hang, so that a stuck child holds none of our sockets open. */
    if (arrange_fds(fds, count + (outcome >= 0)) < 0)
        fail(outcome, SPAWN_SETUP, errno);
    if (outcome >= 0)
        fcntl(outcome = count, F_SETFD, FD_CLOEXEC);
    reset_signals();
    if (s->cwd && chdir(s->cwd) < 0)
        fail(outcome, SPAWN_CHDIR, errno);

    int errnum = s->prepare ? s->prepare(s->arg) : 0;
    if (errnum)
        fail(outcome, SPAWN_SETUP, errnum);
    if (s->env)
        environ = (char **)s->env;
    execvp(s->argv[0], s->argv);
    fail(outcome, SPAWN_EXEC, errno);
}

static pid_t fork_program(const struct spawn *s, bool detach, int *outcome, struct error *err)
{
    int ends[2] = {-1, -1};
    sigset_t all;
    sigset_t saved;

    if (outcome && pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_sys(err, errno, "make a pipe");
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);

    pid_t pid = fork();
    int errnum = errno;
    if (pid == 0) {
        pid_t grandchild = detach ? fork() : 0;

        if (grandchild < 0)
            fail(ends[1], SPAWN_SETUP, errno);
        if (grandchild > 0)
            _exit(0);
        become(s, ends[1]);
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    io_close(&ends[1]);
    if (pid < 0) {
        io_close(&ends[0]);
        return error_sys(err, errnum, "fork");
    }
    if (s->group == SPAWN_OWN_GROUP)
        setpgid(pid, pid); /* on both sides, so that the group can be signalled at once */
    if (outcome)
        *outcome = ends[0];
    return pid;
}

pid_t spawn(const struct spawn *s, int *outcome, struct error *err)
{
    return fork_program(s, false, outcome, err);
}

bool spawn_failed(int outcome, struct spawn_failure *failure)
{
    return read(outcome, failure, sizeof *failure) == sizeof *failure;
}

int spawn_shell_status(int status)
{
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int spawn_detached(const struct spawn *s, struct error *err)
{
    struct spawn apart = *s;
    struct spawn_failure failure;
    int outcome = -1;

    apart.group = SPAWN_OWN_SESSION;

    pid_t pid = fork_program(&apart, true, &outcome, err);
    if (pid < 0)
        return -1;
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    while (poll(&(struct pollfd){.fd = outcome, .events = POLLIN}, 1, -1) < 0 && errno == EINTR)
        continue;

    bool failed = spawn_failed(outcome, &failure);
    close(outcome);
    return failed ? error_sys(err, failure.errnum, "run %s", s->argv[0]) : 0;
}
