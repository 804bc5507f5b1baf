#include "farm/worker/task_process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "farm/worker/task_variables.h"
#include "lib/job/child_report.h"
#include "lib/util/descendants.h"
#include "lib/util/io.h"
#include "lib/util/lookup.h"

enum {
    LOOK_MS = 200,
    PIECE = 65536,
};

struct task_process_start {
    struct task_process *process;
    struct task_command command;
    struct task_variables variables;
    char program[sizeof "_=" + PATH_MAX]; /* the first of those, as a shell would set it */
    const char *search_path;
    char *directory; /* NULL for the farm's */
    bool is_bound;
    cpu_set_t cpus;
    volatile bool not_found; /* set by the child */
    int pipes[2][2];
    struct spawn_failure failure;
};

static char *found_path(struct task_process_start *c)
{
    return c->program + strlen("_=");
}

/* Runs in the child. Whatever goes wrong, even a script without #!, is left to the shell. */
static void try_without_shell(struct task_process_start *c)
{
    char *const *argv = c->command.plain.v;

    if (lookup_find(argv[0], c->search_path, found_path(c)) == 0)
        execve(found_path(c), argv, c->variables.env);
}

/* Runs in the child. */
static int find_program(struct task_process_start *c)
{
    int errnum = lookup_find(c->command.plain.v[0], c->search_path, found_path(c));

    c->not_found = errnum;
    return errnum;
}

static int prepare_child(void *arg)
{
    struct task_process_start *c = arg;

    if (c->is_bound)
        sched_setaffinity(0, sizeof c->cpus, &c->cpus);
    if (!c->command.shelled.count)
        return find_program(c);
    if (c->command.plain.count)
        try_without_shell(c);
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

/* Returns 0 or an errno. */
static int entry_error(struct task_process *p, const char *directory)
{
    p->on_file = true;

    int errnum = access(directory, X_OK) < 0 ? errno : 0;
    p->on_file = false;
    return errnum;
}

static void open_file(struct task_process_start *c, int stream)
{
    struct task_process *p = c->process;
    const char *cwd = p->brief->cwd;
    int errnum = entry_error(p, cwd); /* it must not be made for the file's sake */
    struct error err;

    if (errnum) {
        c->failure = (struct spawn_failure){SPAWN_CHDIR, errnum};
        return;
    }
    p->on_file = true;
    p->to_fifo[stream] = p->timeout_ms && outfile_is_fifo(cwd, file_name(p, stream));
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

static char *const *words_to_run(const struct task_process_start *c)
{
    return c->command.shelled.count ? c->command.shelled.v : c->command.plain.v;
}

/* Returns the status that the child's failure gives the task, or 0 if the host is at fault. */
static unsigned blame_task(struct task_process_start *c, struct error *err)
{
    const struct spawn_failure *f = &c->failure;
    struct task_process *p = c->process;
    bool is_program = c->not_found || (f->step == SPAWN_EXEC && !c->command.shelled.count);

    if (cause_of_errno(f->errnum) != CAUSE_UNKNOWN)
        return 0;
    if (is_program || f->errnum == E2BIG) {
        error_sys(err, f->errnum, "cannot run %.800s", words_to_run(c)[0]);
        return f->errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    if (f->step != SPAWN_CHDIR || !c->directory ||
        (*p->run->cwd != '/' && entry_error(p, p->brief->cwd)))
        return 0;
    error_sys(err, f->errnum, "cannot enter the task's directory %.800s", c->directory);
    return EXIT_FAILURE;
}

/* The message goes where the task's own would have. */
static void fail_in_its_place(struct task_process_start *c)
{
    struct task_process *p = c->process;
    int stderr_pipe = c->pipes[!p->merged][1];
    struct error err;
    unsigned status = blame_task(c, &err);

    if (!status)
        return;
    if (stderr_pipe < 0 || dprintf(stderr_pipe, "qtether: %s\n", err.text) < 0)
        fail(p, status, &err);
    p->failure = status;
    c->failure.errnum = 0;
}

static void start(struct task_process_start *c)
{
    struct task_process *p = c->process;
    int errnum = c->directory ? entry_error(p, c->directory) : 0;

    if (errnum) { /* an output file in it would make it */
        c->failure = (struct spawn_failure){SPAWN_CHDIR, errnum};
        fail_in_its_place(c);
        return;
    }
    open_output(c);

    struct spawn s = {
        .program = c->command.shelled.count ? NULL : found_path(c),
        .argv = words_to_run(c),
        .env = c->variables.env + 1,
        .cwd = c->directory ? c->directory : p->brief->cwd,
        .mark = p->mark,
        .fds = {-1, c->pipes[0][1], c->pipes[!p->merged][1]},
        .fd_count = 3,
        .group = spawn_group_as_in_script(words_to_run(c)),
        .ids = &p->ids,
        .prepare = prepare_child,
        .arg = c,
    };
    if (!c->failure.errnum && !p->given_up && spawn_blocking(&s, &c->failure) > 0 &&
        c->failure.errnum)
        fail_in_its_place(c);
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

/* It becomes PWD, which has no . or .. in it. */
static char *own_directory(struct task_process *p)
{
    const char *cwd = p->run->cwd;
    char *joined = *cwd == '/' ? xstrdup(cwd) : xasprintf("%s/%s", p->brief->cwd, cwd);
    bool is_clean = !strstr(joined, "/.") && !strstr(joined, "//") && strrchr(joined, '/')[1];

    p->on_file = true;

    char *real = is_clean ? NULL : realpath(joined, NULL);
    p->on_file = false;
    if (!real)
        return joined;
    free(joined);
    return real;
}

static void plan(struct task_process_start *c)
{
    struct task_process *p = c->process;
    const qt_run *run = p->run;

    c->directory = *run->cwd ? own_directory(p) : NULL;
    c->is_bound = task_cores_find(p->cores, run->placement, &c->cpus);

    /* A step sets it for its ranks. */
    bool sets_threads = run->placement && !run->placement->is_step && !p->has_chosen_threads;
    task_variables_make(
        &c->variables, run,
        &(struct task_setting){.cpus = run->cpus ? run->cpus : MAX(p->brief->slots_each, 1),
                               .slot = p->slot,
                               .directory = c->directory,
                               .sets_threads = sets_threads});
    c->variables.env[0] = c->program;
    c->search_path = strv_get(c->variables.env, "PATH");
    task_command_make(&c->command, run, &c->variables.own, p->shell);
}

bool task_process_run(struct task_process *p, struct report *fault)
{
    struct task_process_start c = {.process = p, .program = "_=", .pipes = {{-1, -1}, {-1, -1}}};

    plan(&c);
    start(&c);
    if (c.failure.errnum && !p->failure)
        child_report_failure(fault, p->host, &c.failure, words_to_run(&c)[0], p->brief->cwd);
    task_command_free(&c.command);
    task_variables_free(&c.variables);
    free(c.directory);
    if (!c.failure.errnum)
        pass_output(p, (int *[]){&c.pipes[0][0], &c.pipes[1][0]});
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
