#include "farm/worker/task_process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/job/child_report.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "lib/util/lookup.h"

enum {
    OWN_VARIABLES = 3,
    LOOK_MS = 200,
    PIECE = 65536,
};

struct task_process_start {
    struct task_process *process;
    struct task_command command;
    char **env;
    char program[sizeof "_=" + PATH_MAX]; /* the first of ENV, as a shell would set it */
    const char *search_path;
    int pipes[2][2];
    struct spawn_failure failure;
};

/* Runs in the child. Whatever goes wrong, even a script without #!, is left to the shell. */
static int try_without_shell(void *arg)
{
    struct task_process_start *c = arg;
    char *const *argv = c->command.plain.v;
    char *path = c->program + strlen("_=");

    if (lookup_find(argv[0], c->search_path, path) == 0)
        execve(path, argv, c->env);
    return 0;
}

static void keep_last_words(struct task_process *p, const char *data, size_t len)
{
    size_t added = MIN(len, QT_LAST_WORDS_MAX);
    size_t had = strlen(p->stderr_end);
    size_t kept = MIN(had, QT_LAST_WORDS_MAX - added);

    memmove(p->stderr_end, p->stderr_end + had - kept, kept);
    for (size_t i = len - added; i < len; i++)
        p->stderr_end[kept++] = data[i] ? data[i] : (char)'?';
    p->stderr_end[kept] = '\0';
}

const char *task_process_last_words(const struct task_process *p)
{
    const char *second_line = strchr(p->stderr_end, '\n');
    bool was_cut = strlen(p->stderr_end) == QT_LAST_WORDS_MAX;

    return was_cut && second_line && second_line[1] ? second_line + 1 : p->stderr_end;
}

/* As a shell would, about a redirection or a command that is too long. */
static void fail(struct task_process *p, unsigned status, const struct error *err)
{
    char *text = xasprintf("qtether: %s\n", err->text);

    if (!p->failure) {
        p->ops->printed(p->arg, STDERR_FILENO, text, strlen(text));
        keep_last_words(p, text, strlen(text));
    }
    p->failure = p->failure ? p->failure : status;
    free(text);
}

static const char *file_name(const struct task_process *p, int stream)
{
    return stream ? p->run->error : p->run->output;
}

static bool is_dropped(const struct task_process *p, int stream)
{
    return !strcmp(file_name(p, stream), "/dev/null");
}

/* A FIFO waits for its reader, however long that takes. Any other file has the task's time limit,
 * so that a file system that hangs does not take the slot for ever. */
static void enter_file(struct task_process *p, int stream)
{
    p->on_file = true;
    if (p->to_fifo[stream])
        p->ops->held(p->arg, true);
}

static void leave_file(struct task_process *p, int stream)
{
    if (p->to_fifo[stream])
        p->ops->held(p->arg, false);
    p->on_file = false;
}

static void open_file(struct task_process_start *c, int stream)
{
    struct task_process *p = c->process;
    const char *cwd = p->brief->cwd;
    struct error err;

    p->on_file = true;
    if (access(cwd, X_OK) < 0) { /* it must not be made for the file's sake */
        c->failure = (struct spawn_failure){SPAWN_CHDIR, errno};
        p->on_file = false;
        return;
    }
    p->to_fifo[stream] = p->brief->timeout_ms && outfile_is_fifo(cwd, file_name(p, stream));
    enter_file(p, stream);
    if (outfile_open(&p->files[stream], cwd, file_name(p, stream), &err) < 0)
        c->failure.errnum = err.errnum;
    leave_file(p, stream);
    if (c->failure.errnum && cause_of_errno(c->failure.errnum) == CAUSE_UNKNOWN)
        fail(p, EXIT_FAILURE, &err);
}

/* An earlier attempt can live on, on a host that was cut off or in a block of a killed farm. */
static void take_over_files(struct task_process *p)
{
    p->on_file = true;
    for (int i = 0; i < 2; i++)
        if (*file_name(p, i))
            outfile_take_over(p->brief->cwd, file_name(p, i));
    p->on_file = false;
}

static void open_output(struct task_process_start *c)
{
    struct task_process *p = c->process;
    int *errnum = &c->failure.errnum;

    if (p->run->attempt > 1 || p->brief->resumed)
        take_over_files(p);
    for (int i = 0; i < 2 && !*errnum; i++) {
        if (*file_name(p, i) && !is_dropped(p, i))
            open_file(c, i);
        p->merged =
            p->files[0].path && p->files[1].path && io_same_file(p->files[0].fd, p->files[1].fd);
        if (!*errnum && !p->merged && !is_dropped(p, i) && pipe2(c->pipes[i], O_CLOEXEC) < 0)
            *errnum = errno;
    }
    if (p->files[0].path || p->files[1].path)
        p->ops->opened(p->arg);
}

static void start(struct task_process_start *c)
{
    struct task_process *p = c->process;

    open_output(c);

    struct spawn s = {
        .argv = c->command.shelled.v,
        .env = c->env + 1,
        .cwd = p->brief->cwd,
        .mark = p->mark,
        .fds = {-1, c->pipes[0][1], c->pipes[!p->merged][1]},
        .fd_count = 3,
        .group = spawn_group_as_in_script(c->command.shelled.v),
        .ids = &p->ids,
        .prepare = c->command.plain.count ? try_without_shell : NULL,
        .arg = c,
    };
    if (!c->failure.errnum && !p->given_up)
        spawn_blocking(&s, &c->failure);
    io_close(&c->pipes[0][1]);
    io_close(&c->pipes[1][1]);
}

static void notice_exit(struct task_process *p, int flags)
{
    siginfo_t info = {0};

    if (p->exited || !p->ids.pid ||
        waitid(P_PID, (id_t)p->ids.pid, &info, WEXITED | WNOWAIT | flags) < 0 || !info.si_pid)
        return;
    p->exited = true;
    p->ops->exited(p->arg);
}

/* Passes on at most MAX bytes, and returns how many. After a failure the pipe is closed, so that
 * the task learns of it by SIGPIPE. */
static size_t pass_some(struct task_process *p, int stream, int *pipe, size_t max)
{
    char data[PIECE];
    ssize_t n = max ? read(*pipe, data, MIN(max, sizeof data)) : 0;
    struct error err;

    if (n > 0 && (stream || p->merged))
        keep_last_words(p, data, (size_t)n);
    if (n > 0 && p->files[stream].path) {
        enter_file(p, stream);
        n = outfile_write(&p->files[stream], data, (size_t)n, &err) < 0 ? 0 : n;
        leave_file(p, stream);
        if (!n)
            fail(p, EXIT_QTETHER, &err);
    } else if (n > 0) {
        p->ops->printed(p->arg, (unsigned)stream + 1, data, (size_t)n);
    }
    if (n <= 0) {
        p->pipes[stream] = 0;
        io_close(pipe);
    }
    return (size_t)MAX(n, 0);
}

static void pass_what_is_written(struct task_process *p, int stream, int *pipe)
{
    int left = 0;

    if (*pipe >= 0)
        ioctl(*pipe, FIONREAD, &left);
    while (*pipe >= 0)
        left -= (int)pass_some(p, stream, pipe, (size_t)left);
}

static void pass_output(struct task_process *p, int *const pipes[2])
{
    while ((*pipes[0] >= 0 || *pipes[1] >= 0) && !p->given_up) {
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

bool task_process_run(struct task_process *p, struct report *fault)
{
    struct task_process_start c = {.process = p,
                                   .program = "_=",
                                   .search_path = getenv("PATH"),
                                   .pipes = {{-1, -1}, {-1, -1}}};
    struct error err;
    char id[48];
    char attempt[48];

    snprintf(id, sizeof id, "QTETHER_TASK_ID=%" PRIu64, (uint64_t)p->run->id);
    snprintf(attempt, sizeof attempt, "QTETHER_TASK_ATTEMPT=%u", p->run->attempt);
    c.env = make_environment(c.program, id, attempt);
    task_command_make(&c.command, p->run->command, p->shell);
    start(&c);
    task_command_free(&c.command);
    free(c.env);
    if (c.failure.errnum == E2BIG) {
        error_sys(&err, E2BIG, "cannot run %.800s", p->shell->path);
        fail(p, EXIT_CANNOT_RUN, &err);
    } else if (!c.failure.errnum) {
        pass_output(p, (int *[]){&c.pipes[0][0], &c.pipes[1][0]});
    } else if (!p->failure) {
        child_report_failure(fault, p->host, &c.failure, p->shell->path, p->brief->cwd);
    }
    io_close(&c.pipes[0][0]);
    io_close(&c.pipes[1][0]);
    notice_exit(p, 0);
    return p->failure || !c.failure.errnum;
}

void task_process_close_files(struct task_process *p)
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
