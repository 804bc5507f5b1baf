#include "plugin/farm/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fdlimit.h"
#include "lib/base/io.h"
#include "lib/base/lookup.h"
#include "plugin/agent/shortage.h"
#include "plugin/farm/command.h"

enum {
    OWN_VARIABLES = 2,
    LOOK_MS = 200,
    LINGER_MS = 1000 /* for the output of what a task has left running */
};

/* The child shares our memory, so it says here what went wrong. */
struct child {
    struct process *process;
    struct command command;
    char **env;
    const char *search_path;
    int null, pipes[2][2];
    const char *volatile failed_to, *volatile object;
    volatile int errnum;
};

static const char enter[] = "enter";
static const char create[] = "write";

_Noreturn static void give_up(struct child *c, const char *action, const char *object)
{
    c->errnum = errno;
    c->failed_to = action;
    c->object = object;
    _exit(action == create ? EXIT_FAILURE : EXIT_CANNOT_RUN);
}

static int create_file(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    char parent[PATH_MAX];

    if (fd >= 0 || errno != ENOENT || strlen(path) >= sizeof parent)
        return fd;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *(char *)mempcpy(parent, path, (size_t)(slash - path)) = '\0';
        if (mkdir(parent, 0777) < 0 && errno == EACCES)
            return -1;
    }
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static void redirect(struct child *c, const char *path, int to)
{
    int fd = *path ? create_file(path) : to;

    if (fd < 0 || (fd != to && dup2(fd, to) < 0))
        give_up(c, create, path);
}

/* Unlike execvp(), it leaves a script without #! to the shell that the user chose. */
static void try_program(const struct child *c, char *const *argv)
{
    char path[PATH_MAX];

    if (strchr(argv[0], '/')) {
        execve(argv[0], argv, c->env);
        return;
    }
    errno = ENOENT;
    for (const char *rest = c->search_path; lookup_next(&rest, argv[0], path);) {
        execve(path, argv, c->env);
        if (errno == ENOEXEC || errno == E2BIG)
            return;
    }
}

_Noreturn static void become(struct child *c)
{
    const qt_run *run = c->process->run;
    sigset_t none;

    setpgid(0, 0);
    c->process->pid = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(c->null, STDIN_FILENO);
    dup2(*run->output ? c->null : c->pipes[0][1], STDOUT_FILENO);
    dup2(*run->error ? c->null : c->pipes[1][1], STDERR_FILENO);
    /* Before anything that can hang, so that a stuck child holds no other task's pipe. */
    io_close_from(STDERR_FILENO + 1);
    fdlimit_restore(NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (chdir(c->process->brief->cwd) < 0)
        give_up(c, enter, c->process->brief->cwd);
    redirect(c, run->output, STDOUT_FILENO);
    if (*run->error && !strcmp(run->error, run->output))
        dup2(STDOUT_FILENO, STDERR_FILENO);
    else
        redirect(c, run->error, STDERR_FILENO);
    if (c->command.plain.count)
        try_program(c, c->command.plain.v);
    try_program(c, c->command.shelled.v);
    give_up(c, "run", c->process->shell);
}

/* A function of its own, so that the child tramples no frame that we return to. */
__attribute__((noinline)) static void fork_child(struct child *c)
{
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): see process.h

    if (pid == 0)
        become(c); // NOLINT(clang-analyzer-unix.Vfork): it makes system calls only
    if (pid < 0)
        c->errnum = errno;
    else
        c->process->pid = pid;
}

static void start(struct child *c)
{
    const qt_run *run = c->process->run;

    c->null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (c->null < 0 || (!*run->output && pipe2(c->pipes[0], O_CLOEXEC) < 0) ||
        (!*run->error && pipe2(c->pipes[1], O_CLOEXEC) < 0))
        c->errnum = errno;
    else
        fork_child(c);
    io_close(&c->null);
    io_close(&c->pipes[0][1]);
    io_close(&c->pipes[1][1]);
}

static void notice_exit(struct process *p, int flags)
{
    siginfo_t info = {0};

    if (p->exited || waitid(P_PID, (id_t)p->pid, &info, WEXITED | WNOWAIT | flags) < 0 ||
        !info.si_pid)
        return;

    int sig = info.si_status - (info.si_code == CLD_EXITED ? EXIT_SIGNAL_BASE : 0);
    p->killed = sig == SIGKILL || sig == SIGTERM;
    p->exited = true;
}

static void pass_output(struct process *p, int out, int err)
{
    struct pollfd fds[] = {{.fd = out, .events = POLLIN}, {.fd = err, .events = POLLIN}};
    uint64_t lingered = 0;
    char data[65536];

    while (lingered < LINGER_MS) {
        uint64_t before = clock_ms();

        if (fds[0].fd < 0 && fds[1].fd < 0)
            return;
        poll(fds, 2, LOOK_MS);
        if (p->exited) /* time spent on a slow reader does not count */
            lingered += MIN(clock_ms() - before, LOOK_MS) + 1;
        for (unsigned i = 0; i < 2; i++) {
            ssize_t n = fds[i].revents & POLLIN ? read(fds[i].fd, data, sizeof data) : 0;

            if (n > 0)
                p->printed(p->arg, i + 1, data, (size_t)n);
            else if (fds[i].revents)
                fds[i].fd = -1;
        }
        if (fds[0].fd >= 0 || fds[1].fd >= 0)
            notice_exit(p, WNOHANG);
    }
}

static void describe(const struct child *c, struct report *r)
{
    const char *host = c->process->host;
    enum cause cause = shortage_cause(c->errnum);

    if (cause == CAUSE_UNKNOWN && c->failed_to)
        cause = c->failed_to == enter ? CAUSE_CWD_MISSING : CAUSE_EXEC_FAILED;
    report_init(r, cause, host, "cannot %s %.900s: %s", c->failed_to ? c->failed_to : "start",
                c->failed_to ? c->object : "a process", strerror(c->errnum));
    if (cause == CAUSE_CWD_MISSING)
        REPORT_SET(r->likely, "the directory is not on a file system that this host shares");
    shortage_explain(c->errnum, r);
}

/* As a shell would, about a redirection or a command that is too long. */
static void complain(const struct child *c)
{
    char *text =
        xasprintf("qtether: cannot %s %.4096s: %s\n", c->failed_to, c->object, strerror(c->errnum));

    c->process->printed(c->process->arg, STDERR_FILENO, text, strlen(text));
    free(text);
}

static char **make_environment(char *id, char *attempt)
{
    size_t count = 0;

    while (environ[count])
        count++;

    char **env = xcalloc(count + OWN_VARIABLES + 1, sizeof *env);
    env[0] = id;
    env[1] = attempt;
    memcpy(env + OWN_VARIABLES, environ, count * sizeof *env);
    return env;
}

bool process_run(struct process *p, struct report *fault)
{
    struct child c = {.process = p, .search_path = getenv("PATH"), .pipes = {{-1, -1}, {-1, -1}}};
    char id[48];
    char attempt[48];

    snprintf(id, sizeof id, "QTETHER_TASK_ID=%" PRIu64, (uint64_t)p->run->id);
    snprintf(attempt, sizeof attempt, "QTETHER_TASK_ATTEMPT=%u", p->run->attempt);
    c.env = make_environment(id, attempt);
    c.search_path = c.search_path ? c.search_path : "/usr/bin:/bin";
    command_make(&c.command, p->run->command, p->shell, *p->brief->shell);
    start(&c);
    command_free(&c.command);
    free(c.env);

    bool own_failure = c.failed_to == create || c.errnum == E2BIG;
    if (own_failure)
        complain(&c);
    else if (c.errnum)
        describe(&c, fault);
    else
        pass_output(p, c.pipes[0][0], c.pipes[1][0]);
    io_close(&c.pipes[0][0]);
    io_close(&c.pipes[1][0]);
    if (p->pid)
        notice_exit(p, 0);
    return own_failure || !c.errnum;
}
