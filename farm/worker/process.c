#include "farm/worker/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/descendants.h"
#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "lib/util/lookup.h"

enum {
    OWN_VARIABLES = 3,
    LOOK_MS = 200,
    PIECE = 65536,
};

/* The child shares our memory, so it says here what went wrong. */
struct child {
    struct process *process;
    struct command command;
    char **env;
    char program[sizeof "_=" + PATH_MAX]; /* the first of ENV, as a shell would set it */
    const char *search_path;
    int null, pipes[2][2];
    bool merged; /* stderr goes to the file of stdout */
    const char *volatile failed_to, *volatile object;
    volatile int errnum;
};

static const char enter[] = "enter";

static void note_failure(struct child *c, const char *action, const char *object)
{
    c->errnum = errno;
    c->failed_to = action;
    c->object = object;
}

_Noreturn static void give_up(struct child *c, const char *action, const char *object)
{
    note_failure(c, action, object);
    _exit(EXIT_CANNOT_RUN);
}

/* Unlike execvp(), it leaves a script without #! to the shell that the user chose. */
static void try_program(struct child *c, char *const *argv, char *const *env)
{
    char *path = c->program + strlen("_=");

    if (strchr(argv[0], '/') && strlen(argv[0]) < PATH_MAX) {
        memcpy(path, argv[0], strlen(argv[0]) + 1);
        errno = 0;
    } else {
        errno = lookup_find(argv[0], c->search_path, path);
    }
    if (!errno)
        execve(path, argv, env);
}

static int end_for(const struct child *c, int stream)
{
    return c->pipes[stream][1] < 0 ? c->null : c->pipes[stream][1];
}

_Noreturn static void become(struct child *c)
{
    sigset_t none;

    setpgid(0, 0);
    lineage_take_mark(c->process->mark);
    c->process->pid = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(c->null, STDIN_FILENO);
    dup2(end_for(c, 0), STDOUT_FILENO);
    dup2(end_for(c, !c->merged), STDERR_FILENO);
    /* Before anything that can hang, so that a stuck child holds no other task's pipe. */
    io_close_from(STDERR_FILENO + 1);
    fdlimit_restore(NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (chdir(c->process->brief->cwd) < 0)
        give_up(c, enter, c->process->brief->cwd);
    if (c->command.plain.count)
        try_program(c, c->command.plain.v, c->env);
    try_program(c, c->command.shelled.v, c->env + 1);
    give_up(c, "run", c->process->shell->path);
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

/* As a shell would, about a redirection or a command that is too long. */
static void fail(struct process *p, unsigned status, const struct error *err)
{
    char *text = xasprintf("qtether: %s\n", err->text);

    if (!p->failure)
        p->printed(p->arg, STDERR_FILENO, text, strlen(text));
    p->failure = p->failure ? p->failure : status;
    free(text);
}

static const char *file_name(const struct process *p, int stream)
{
    return stream ? p->run->error : p->run->output;
}

static bool is_dropped(const struct process *p, int stream)
{
    return !strcmp(file_name(p, stream), "/dev/null");
}

/* A directory that this host lacks must not be made for the file's sake. */
static void open_file(struct child *c, int stream)
{
    struct process *p = c->process;
    struct error err;

    p->on_file = true;
    if (access(p->brief->cwd, X_OK) < 0)
        note_failure(c, enter, p->brief->cwd);
    else if (outfile_open(&p->files[stream], p->brief->cwd, file_name(p, stream), &err) < 0)
        c->errnum = err.errnum;
    p->on_file = false;
    if (c->errnum && !c->failed_to && cause_of_errno(c->errnum) == CAUSE_UNKNOWN)
        fail(p, EXIT_FAILURE, &err);
}

/* An earlier attempt can live on, on a host that was cut off or in a block of a killed farm. */
static void take_over_files(struct process *p)
{
    p->on_file = true;
    for (int i = 0; i < 2; i++)
        if (*file_name(p, i))
            outfile_take_over(p->brief->cwd, file_name(p, i));
    p->on_file = false;
}

static void start(struct child *c)
{
    struct process *p = c->process;

    if (p->run->attempt > 1 || p->brief->resumed)
        take_over_files(p);
    for (int i = 0; i < 2 && !c->errnum; i++) {
        if (*file_name(p, i) && !is_dropped(p, i))
            open_file(c, i);
        c->merged =
            p->files[0].path && p->files[1].path && io_same_file(p->files[0].fd, p->files[1].fd);
        if (!c->errnum && !c->merged && !is_dropped(p, i) && pipe2(c->pipes[i], O_CLOEXEC) < 0)
            c->errnum = errno;
    }
    if (!c->errnum && (c->null = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        c->errnum = errno;
    if (!c->errnum && !p->cancelled)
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

/* Passes on at most MAX bytes, and returns how many. After a failure the pipe is closed, so that
 * the task learns of it by SIGPIPE. */
static size_t pass_some(struct process *p, int stream, int *pipe, size_t max)
{
    char data[PIECE];
    ssize_t n = max ? read(*pipe, data, MIN(max, sizeof data)) : 0;
    struct error err;

    if (n > 0 && p->files[stream].path) {
        p->on_file = true;
        n = outfile_write(&p->files[stream], data, (size_t)n, &err) < 0 ? 0 : n;
        p->on_file = false;
        if (!n)
            fail(p, EXIT_QTETHER, &err);
    } else if (n > 0) {
        p->printed(p->arg, (unsigned)stream + 1, data, (size_t)n);
    }
    if (n <= 0) {
        p->pipes[stream] = 0;
        io_close(pipe);
    }
    return (size_t)MAX(n, 0);
}

static void pass_what_is_written(struct process *p, int stream, int *pipe)
{
    int left = 0;

    if (*pipe >= 0)
        ioctl(*pipe, FIONREAD, &left);
    while (*pipe >= 0)
        left -= (int)pass_some(p, stream, pipe, (size_t)left);
}

static void pass_output(struct process *p, int *const pipes[2])
{
    while ((*pipes[0] >= 0 || *pipes[1] >= 0) && !p->swept) {
        struct pollfd fds[] = {{.fd = *pipes[0], .events = POLLIN},
                               {.fd = *pipes[1], .events = POLLIN}};

        poll(fds, COUNT_OF(fds), LOOK_MS);
        for (int i = 0; i < 2; i++)
            if (fds[i].revents)
                pass_some(p, i, pipes[i], fds[i].revents & POLLIN ? PIECE : 0);
        if (*pipes[0] >= 0 || *pipes[1] >= 0)
            notice_exit(p, WNOHANG);
        for (int i = 0; i < 2; i++)
            if (p->exited && *pipes[i] >= 0 && !p->pipes[i])
                p->pipes[i] = pipe_identity(*pipes[i]);
    }
    for (int i = 0; i < 2; i++)
        pass_what_is_written(p, i, pipes[i]);
}

static void describe(const struct child *c, struct report *r)
{
    const char *host = c->process->host;
    enum cause cause = cause_of_errno(c->errnum);

    if (cause == CAUSE_UNKNOWN && c->failed_to)
        cause = c->failed_to == enter ? CAUSE_CWD_MISSING : CAUSE_EXEC_FAILED;
    report_init(r, cause, host, "cannot %s %.900s: %s", c->failed_to ? c->failed_to : "start",
                c->failed_to ? c->object : "a process", strerror(c->errnum));
    if (cause == CAUSE_CWD_MISSING)
        REPORT_SET(r->likely, "the directory is not on a file system that this host shares");
    shortage_explain(c->errnum, r);
}

static char **make_environment(char *program, char *id, char *attempt)
{
    size_t count = 0;

    while (environ[count])
        count++;

    char **env = xcalloc(count + OWN_VARIABLES + 1, sizeof *env);
    env[0] = program;
    env[1] = id;
    env[2] = attempt;
    memcpy(env + OWN_VARIABLES, environ, count * sizeof *env);
    return env;
}

bool process_run(struct process *p, struct report *fault)
{
    struct child c = {.process = p,
                      .program = "_=",
                      .search_path = getenv("PATH"),
                      .null = -1,
                      .pipes = {{-1, -1}, {-1, -1}}};
    struct error err;
    char id[48];
    char attempt[48];

    snprintf(id, sizeof id, "QTETHER_TASK_ID=%" PRIu64, (uint64_t)p->run->id);
    snprintf(attempt, sizeof attempt, "QTETHER_TASK_ATTEMPT=%u", p->run->attempt);
    c.env = make_environment(c.program, id, attempt);
    command_make(&c.command, p->run->command, p->shell);
    start(&c);
    command_free(&c.command);
    free(c.env);
    if (c.errnum == E2BIG) {
        error_sys(&err, E2BIG, "cannot run %.800s", c.object);
        fail(p, EXIT_CANNOT_RUN, &err);
    } else if (!c.errnum) {
        pass_output(p, (int *[]){&c.pipes[0][0], &c.pipes[1][0]});
    } else if (!p->failure) {
        describe(&c, fault);
    }
    io_close(&c.pipes[0][0]);
    io_close(&c.pipes[1][0]);
    if (p->pid)
        notice_exit(p, 0);
    return p->failure || !c.errnum;
}

void process_close_files(struct process *p)
{
    struct error err;

    for (size_t i = 0; i < COUNT_OF(p->files); i++) {
        p->on_file = true;

        int result = outfile_close(&p->files[i], NULL, &err);
        p->on_file = false;
        if (result < 0)
            fail(p, EXIT_QTETHER, &err);
    }
}
