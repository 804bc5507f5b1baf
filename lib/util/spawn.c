#include "lib/util/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "lib/util/lean.h"

/* The child's side, as far as set_up(), keeps to the rules of lean.h. */

/* Puts FDS[I] on descriptor I, whatever they overlap, and closes all others. Returns 0 or an
 * errno. */
static int arrange_fds(int *fds, int count)
{
    for (int i = 0; i < count; i++) {
        if (fds[i] < 0)
            fds[i] = (int)LEAN_CALL(openat, AT_FDCWD, "/dev/null", O_RDWR, 0);
        if (fds[i] >= 0 && fds[i] < count)
            fds[i] = (int)LEAN_CALL(fcntl, fds[i], F_DUPFD, count, 0);
        if (fds[i] < 0)
            return -fds[i];
    }
    for (int i = 0; i < count; i++) {
        long result = LEAN_CALL(dup3, fds[i], i, 0, 0);

        if (result < 0)
            return (int)-result;
    }
    io_close_from(count);
    return 0;
}

/* Returns 0 or an errno. */
static int move_fd(int from, int to)
{
    long result = LEAN_CALL(dup3, from, to, 0, 0);

    LEAN_CALL(close, from, 0, 0, 0);
    if (result == -EBADF)
        return EMFILE; /* TO is past the limit */
    return result < 0 ? (int)-result : 0;
}

static void reset_signals(void)
{
    /* To the kernel, zeros are the default action and the empty set. */
    static const struct sigaction zeros;

    for (int sig = 1; sig < 32; sig++)
        LEAN_CALL(rt_sigaction, sig, &zeros, NULL, _NSIG / 8);
    LEAN_CALL(rt_sigprocmask, SIG_SETMASK, &zeros, NULL, _NSIG / 8);
}

/* Returns 0 or an errno. */
static int enter_directory(const struct spawn *s)
{
    long result = s->cwd ? LEAN_CALL(chdir, s->cwd, 0, 0, 0) : 0;

    if (result < 0 && s->fallback_cwd && (result = LEAN_CALL(chdir, s->fallback_cwd, 0, 0, 0)) < 0)
        result = LEAN_CALL(chdir, "/", 0, 0, 0);
    return (int)-result;
}

/* Returns where OUTCOME is now. */
static int set_up(const struct spawn *s, int outcome)
{
    const struct rlimit64 *fd_limit = fdlimit_original();
    int fds[SPAWN_FDS_MAX + 1];
    int count = MAX(s->fd_count, 3);

    if (s->group == SPAWN_OWN_SESSION)
        LEAN_CALL(setsid, 0, 0, 0, 0);
    else if (s->group == SPAWN_OWN_GROUP)
        LEAN_CALL(setpgid, 0, 0, 0, 0);
    for (int i = 0; i < count; i++)
        fds[i] = i < s->fd_count ? s->fds[i] : -1;
    fds[count] = outcome;

    /* Before anything that can hang, so that a stuck child holds none of our sockets open. */
    int errnum = arrange_fds(fds, count + (outcome >= 0));
    if (errnum)
        lean_fail(outcome, SPAWN_SETUP, errnum);
    if (outcome >= 0) {
        outcome = count;
        LEAN_CALL(fcntl, outcome, F_SETFD, FD_CLOEXEC, 0);
    }
    if (s->last_fd_at && (errnum = move_fd(count - 1, s->last_fd_at)))
        lean_fail(outcome, SPAWN_SETUP, errnum);
    if (fd_limit)
        LEAN_CALL(prlimit64, 0, RLIMIT_NOFILE, fd_limit, NULL);
    softlimits_apply(&s->limits);
    reset_signals();
    if (s->sets_umask)
        LEAN_CALL(umask, s->umask, 0, 0, 0);
    if ((errnum = enter_directory(s)))
        lean_fail(outcome, SPAWN_CHDIR, errnum);
    return outcome;
}

_Noreturn static void become(const struct spawn *s, int outcome)
{
    outcome = set_up(s, outcome);

    int errnum = s->prepare ? s->prepare(s->arg) : 0;
    if (errnum)
        lean_fail(outcome, SPAWN_SETUP, errnum);
    if (s->env)
        environ = (char **)s->env;
    execvp(s->program ? s->program : s->argv[0], s->argv);
    lean_fail(outcome, SPAWN_EXEC, errno);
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

    pid_t pid = s->lean && !detach ? lean_start(s, ends[1], set_up) : -1;
    if (pid < 0)
        pid = fork();

    int errnum = errno;
    if (pid == 0) {
        pid_t grandchild = detach ? fork() : 0;

        if (grandchild < 0)
            lean_fail(ends[1], SPAWN_SETUP, errno);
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

void spawn_exit_as(int status)
{
    sigset_t only;

    if (!WIFSIGNALED(status))
        _exit(WEXITSTATUS(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* the child's core is the one to keep */
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(WTERMSIG(status));
    _exit(EXIT_SIGNAL_BASE + WTERMSIG(status));
}
