#include "lib/util/spawn.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/descendants.h"
#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "lib/util/strv.h"

/* One start. The child may share our memory, so it makes system calls only. */
struct spawning {
    const struct spawn *s;
    enum {
        BY_FORK,
        BY_TWO_FORKS,
        BY_VFORK,
        BY_VFORK_FOR_LOOP /* which catches signals, and waits on BEGUN */
    } way;
    sem_t *begun;
    pid_t group; /* to join; 0 for its own */

    /* Where the child says what went wrong: in a pipe, or after vfork() in our memory. */
    int outcome;
    volatile struct spawn_failure failure;
};

static bool shares_memory(const struct spawning *sp)
{
    return sp->way == BY_VFORK || sp->way == BY_VFORK_FOR_LOOP;
}

_Noreturn static void fail(struct spawning *sp, enum spawn_step step, int errnum)
{
    struct spawn_failure failure = {step, errnum};

    sp->failure = failure;
    if (sp->outcome >= 0)
        io_write_all(sp->outcome, &failure, sizeof failure);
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

static void take_fds(struct spawning *sp)
{
    const struct spawn *s = sp->s;
    int fds[SPAWN_FDS_MAX + 1];
    int count = MAX(s->fd_count, 3);

    for (int i = 0; i < count; i++)
        fds[i] = i < s->fd_count ? s->fds[i] : -1;
    fds[count] = sp->outcome;
    if (arrange_fds(fds, count + (sp->outcome >= 0)) < 0)
        fail(sp, SPAWN_SETUP, errno);
    if (sp->outcome >= 0) {
        sp->outcome = count;
        fcntl(sp->outcome, F_SETFD, FD_CLOEXEC);
    }
    if (!s->last_fd_at)
        return;
    if (dup2(count - 1, s->last_fd_at) < 0)
        fail(sp, SPAWN_SETUP, errno == EBADF ? EMFILE : errno); /* it is past the limit */
    close(count - 1);
}

static void exit_without_core(int sig)
{
    _exit(EXIT_SIGNAL_BASE + sig);
}

static bool dumps_core(int sig)
{
    return sig == SIGQUIT || sig == SIGABRT || sig == SIGXCPU || sig == SIGXFSZ || sig == SIGSEGV ||
           sig == SIGBUS || sig == SIGILL || sig == SIGFPE || sig == SIGSYS || sig == SIGTRAP;
}

/* Before Linux 5.16, a signal that dumps core kills all who share the memory. The exec takes our
 * handler away. */
static void reset_signals(const struct spawning *sp)
{
    sigset_t none;

    for (int sig = 1; sig < 32 && sp->way != BY_VFORK; sig++)
        signal(sig, shares_memory(sp) && dumps_core(sig) ? exit_without_core : SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static int enter_directory(const struct spawn *s)
{
    if (!s->cwd || chdir(s->cwd) == 0)
        return 0;
    return s->fallback_cwd && (chdir(s->fallback_cwd) == 0 || chdir("/") == 0) ? 0 : -1;
}

static bool has_new_group(const struct spawn *s)
{
    return s->group == SPAWN_OWN_GROUP || s->group == SPAWN_UNLED_GROUP;
}

static void publish_ids(const struct spawning *sp, pid_t pid)
{
    if (sp->s->ids) {
        sp->s->ids->group = sp->group ? sp->group : pid;
        sp->s->ids->pid = pid;
    }
}

/* execvpe() without its search, also for a PATH that has no slash. */
static void exec_file(char *path, char *const *argv, char *const *env)
{
    size_t words = 1;

    execve(path, argv, env);
    if (errno != ENOEXEC)
        return;
    while (argv[words])
        words++;

    char **for_shell = alloca((words + 2) * sizeof *for_shell);
    for_shell[0] = "/bin/sh";
    for_shell[1] = path;
    memcpy(for_shell + 2, argv + 1, words * sizeof *for_shell);
    execve(*for_shell, for_shell, env);
}

/* execvpe() itself would search our own PATH. */
static void exec_in_path_of(char *const *env, const char *name, char *const *argv)
{
    const char *rest = strv_get(env, "PATH") ?: "/bin:/usr/bin";
    char path[PATH_MAX];
    int errnum = ENOENT;

    while (lookup_next(&rest, name, path)) {
        exec_file(path, argv, env);
        if (errno == EACCES)
            errnum = EACCES;
        else if (errno != ENOENT && errno != ENOTDIR && errno != ESTALE && errno != ENODEV &&
                 errno != ETIMEDOUT)
            return;
    }
    errno = errnum;
}

_Noreturn static void run_child(struct spawning *sp)
{
    const struct spawn *s = sp->s;

    if (s->group == SPAWN_OWN_SESSION)
        setsid();
    else if (has_new_group(s))
        setpgid(0, sp->group);
    if (shares_memory(sp))
        publish_ids(sp, getpid());
    if (sp->way == BY_VFORK)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (sp->begun)
        sem_post(sp->begun);
    take_fds(sp); /* before anything that can hang, so that a stuck child holds none of ours */
    fdlimit_restore();
    softlimits_apply(&s->limits);
    lineage_take_mark(s->mark);
    reset_signals(sp);
    if (s->sets_umask)
        umask(s->umask);
    if (enter_directory(s) < 0)
        fail(sp, SPAWN_CHDIR, errno);

    int errnum = s->prepare ? s->prepare(s->arg) : 0;
    if (errnum)
        fail(sp, SPAWN_SETUP, errnum);

    const char *name = s->program ? s->program : s->argv[0];
    if (s->env && *name && !strchr(name, '/'))
        exec_in_path_of(s->env, name, s->argv);
    else
        execvpe(name, s->argv, s->env ? s->env : environ);
    fail(sp, SPAWN_EXEC, errno);
}

/* Without SP, the child only founds a process group, which others can join until it is reaped.
 * This is a function of its own, so that the child tramples no frame that we return to. */
__attribute__((noinline)) static pid_t vfork_child(struct spawning *sp)
{
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): the caller may block

    // NOLINTBEGIN(clang-analyzer-unix.Vfork): it makes system calls only
    if (pid == 0 && sp)
        run_child(sp);
    if (pid == 0)
        _exit(setpgid(0, 0));
    // NOLINTEND(clang-analyzer-unix.Vfork)
    return pid;
}

static pid_t fork_child(struct spawning *sp)
{
    pid_t pid = fork();

    if (pid == 0) {
        pid_t grandchild = sp->way == BY_TWO_FORKS ? fork() : 0;

        if (grandchild < 0)
            fail(sp, SPAWN_SETUP, errno);
        if (grandchild > 0)
            _exit(0);
        run_child(sp);
    }
    if (pid > 0 && has_new_group(sp->s))
        setpgid(pid, sp->group); /* on both sides, so that the group can be signalled at once */
    return pid;
}

/* Returns as fork() does to the parent. */
static pid_t start(struct spawning *sp)
{
    sigset_t all;
    sigset_t saved;
    pid_t pid = -1;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    if (sp->s->group == SPAWN_UNLED_GROUP)
        sp->group = vfork_child(NULL);
    if (sp->group >= 0)
        pid = shares_memory(sp) ? vfork_child(sp) : fork_child(sp);

    int errnum = errno;
    if (sp->group > 0)
        waitpid(sp->group, NULL, 0);
    if (pid > 0)
        publish_ids(sp, pid);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    errno = errnum;
    return pid;
}

static pid_t start_forked(const struct spawn *s, bool detach, int *outcome, struct error *err)
{
    int ends[2] = {-1, -1};

    if (outcome && pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_sys(err, errno, "make a pipe");

    struct spawning sp = {.s = s, .way = detach ? BY_TWO_FORKS : BY_FORK, .outcome = ends[1]};
    pid_t pid = start(&sp);
    if (pid < 0) {
        error_sys(err, errno, "fork");
        io_close(&ends[0]);
    } else if (outcome) {
        *outcome = ends[0];
    }
    io_close(&ends[1]);
    return pid;
}

pid_t spawn(const struct spawn *s, int *outcome, struct error *err)
{
    return start_forked(s, false, outcome, err);
}

pid_t spawn_blocking(const struct spawn *s, struct spawn_failure *failure)
{
    struct spawning sp = {.s = s, .way = BY_VFORK, .outcome = -1};
    pid_t pid = start(&sp);

    *failure = pid < 0 ? (struct spawn_failure){SPAWN_SETUP, errno} : sp.failure;
    return pid;
}

void spawn_sharing(const struct spawn *s, int outcome, sem_t *begun)
{
    start(&(struct spawning){.s = s, .way = BY_VFORK_FOR_LOOP, .begun = begun, .outcome = outcome});
}

enum spawn_group spawn_group_as_in_script(char *const *argv)
{
    for (; *argv; argv++)
        if (strstr(*argv, "setsid"))
            return SPAWN_UNLED_GROUP;
    return SPAWN_OWN_GROUP;
}

bool spawn_failed(int outcome, struct spawn_failure *failure)
{
    return read(outcome, failure, sizeof *failure) == sizeof *failure;
}

pid_t spawn_reap(pid_t which, int flags, struct spawn_end *end)
{
    struct rusage used = {0};
    pid_t pid = wait4(which, &end->status, flags, &used);

    end->cpu_us = (uint64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                  (uint64_t)(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
    end->max_rss_bytes = (uint64_t)used.ru_maxrss * 1024;
    return pid;
}

int spawn_signal(int status)
{
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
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

    pid_t pid = start_forked(&apart, true, &outcome, err);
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
