#include "plugin/agent/task.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/spawn.h"
#include "plugin/agent/shortage.h"

enum {
    INPUT_WINDOW = 512 * 1024,
    PIPE_FIRST = 65536, /* the kernel's default; grown for a task that fills it */
    PIPE_BULK = 512 * 1024,
    READ_BULK = QT_DATA_MAX - WIRE_OUTPUT_HEAD, /* so that a message is one segment */
    READS_AT_ONCE = 4,
    KILL_GRACE_MS = 3000,

    /* After the task is reaped, a child that it left may hold its output open for ever. We wait
     * this long in all with nothing to read; time spent on a slow reader does not count. */
    LINGER_MS = 1000,
};

struct stream {
    struct task *task;
    int fd; /* -1 once closed */
    struct watch *watch;
    bool grown;
};

struct task {
    struct node *node;
    struct asker owner;
    const struct task_ops *ops;
    void *arg;
    pid_t pid;
    bool reaped, killed;
    bool unwanted; /* EXITED was sent, or the owner is gone: output is read and dropped */
    int status;
    int outcome; /* from spawn() */
    uint64_t started_at;
    char *program, *cwd;
    char command[128];
    struct stream streams[3];
    size_t credit;
    struct buf input;
    bool input_ended;
    struct timer *timer;
    uint64_t linger_left, waiting_since;
};

static void close_stream(struct stream *s)
{
    watch_free(s->watch);
    s->watch = NULL;
    io_close(&s->fd);
}

static bool output_open(const struct task *t)
{
    return t->streams[1].fd >= 0 || t->streams[2].fd >= 0;
}

static void send_exited(struct node *n, const struct asker *owner, qt_exited exited,
                        const struct report *r)
{
    qt_report wire = r ? wire_from_report(r) : (qt_report){0};

    exited.report = r ? &wire : NULL;
    node_answer(n, owner, (qt_body){QT_EXITED, {.exited = exited}});
    if (r)
        node_tell(n, QT_LEADER, (qt_body){QT_TASK_TROUBLE, {.report = wire}});
}

void task_refuse(struct node *n, const struct asker *owner, const struct report *r)
{
    send_exited(n, owner, (qt_exited){.status = EXIT_QTETHER, .ours = true}, r);
}

static void describe_shortage(const struct node *n, const char *what, int errnum, struct report *r)
{
    report_init(r, shortage_cause(errnum), n->host, "%s: %s", what, strerror(errnum));
    shortage_explain(errnum, r);
}

static void describe_failure(const struct task *t, const struct spawn_failure *f, struct report *r)
{
    const char *host = t->node->host;

    if (f->step == SPAWN_CHDIR) {
        report_init(r, CAUSE_CWD_MISSING, host, "cannot enter %.900s: %s", t->cwd,
                    strerror(f->errnum));
        REPORT_SET(r->likely, "the directory is not on a file system that this host shares");
    } else if (f->step == SPAWN_EXEC && shortage_cause(f->errnum) == CAUSE_UNKNOWN) {
        report_init(r, CAUSE_EXEC_FAILED, host, "cannot run %.900s: %s", t->program,
                    strerror(f->errnum));
    } else {
        describe_shortage(t->node, "cannot set up the task's process", f->errnum, r);
    }
}

static void report_end(struct task *t)
{
    qt_exited exited = {.status = (unsigned)spawn_shell_status(t->status)};
    struct spawn_failure failure;
    struct report r;
    bool explained = false;

    exited.signal = WIFSIGNALED(t->status) ? (unsigned)WTERMSIG(t->status) : 0;
    if (exited.status >= EXIT_CANNOT_RUN && spawn_failed(t->outcome, &failure)) {
        describe_failure(t, &failure, &r);
        exited.ours = r.cause != CAUSE_EXEC_FAILED;
        explained = true;
    } else if (exited.status == EXIT_SIGNAL_BASE + SIGKILL && !t->killed &&
               t->ops->memory_ran_out(t->arg)) {
        report_init(&r, CAUSE_OUT_OF_MEMORY, t->node->host,
                    "the task died by SIGKILL just as the kernel killed a process for memory");
        r.task = TASK_STARTED;
        REPORT_SET(r.check, "dmesg on that host, and the job's memory request");
        explained = true;
    }
    send_exited(t->node, &t->owner, exited, explained ? &r : NULL);
}

static void let_go(struct task *t)
{
    t->unwanted = true;
    close_stream(&t->streams[0]);
    buf_free(&t->input);
    io_close(&t->outcome);
}

/* Call it last: it may free T. */
static void update(struct task *t)
{
    bool reading = t->credit > 0 || t->unwanted;

    if (t->reaped && !t->unwanted) {
        if (output_open(t) && t->linger_left) {
            t->waiting_since = reading ? loop_now(t->node->loop) : NEVER;
            timer_in(t->timer, t->linger_left);
        } else {
            report_end(t);
            let_go(t);
            reading = true;
        }
    }
    if (t->reaped && t->unwanted && !output_open(t)) {
        t->ops->over(t->arg);
        return;
    }
    for (int i = 1; i < 3; i++)
        if (t->streams[i].watch)
            watch_set(t->streams[i].watch, reading ? WATCH_READ : 0);
}

static bool output_waiting(const struct task *t)
{
    struct pollfd fds[] = {{.fd = t->streams[1].fd, .events = POLLIN},
                           {.fd = t->streams[2].fd, .events = POLLIN}};

    return poll(fds, 2, 0) != 0 && (fds[0].revents | fds[1].revents) & POLLIN;
}

static void on_timer(void *arg)
{
    struct task *t = arg;

    if (t->unwanted) {
        if (!t->reaped)
            kill(-t->pid, SIGKILL);
        return;
    }
    if (t->credit && !output_waiting(t))
        t->linger_left = 0;
    update(t);
}

/* Reads once from S, straight into the channel to the owner. Returns whether more may wait. */
static bool pass_output(struct stream *s)
{
    static char dropped[READ_BULK];
    struct task *t = s->task;
    const struct asker *to = &t->owner;
    qt_output output = {.stream = (unsigned)(s - t->streams)};
    qt_msg msg = {to->node, to->client, true, to->tag, {QT_OUTPUT, {.output = output}}};
    struct buf *channel = t->unwanted ? NULL : tree_stream(t->node->tree, to->node);
    size_t max = MIN(t->unwanted ? SIZE_MAX : t->credit, s->grown ? READ_BULK : PIPE_FIRST);
    ssize_t n = channel ? wire_read_output(channel, &msg, s->fd, max) : read(s->fd, dropped, max);

    if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
        close_stream(s);
    if (n <= 0 || t->unwanted)
        return false;
    t->credit -= (size_t)n;
    if (n == PIPE_FIRST && !s->grown) {
        fcntl(s->fd, F_SETPIPE_SZ, PIPE_BULK);
        s->grown = true;
    }
    return (size_t)n == max && t->credit;
}

static void on_output(void *arg, unsigned events)
{
    struct stream *s = arg;
    struct task *t = s->task;

    (void)events;
    for (int reads = 0; reads < READS_AT_ONCE && pass_output(s); reads++)
        continue;
    /* Only the timer, which looks at the pipes first, uses up the last millisecond. */
    if (t->reaped && t->linger_left && t->waiting_since != NEVER)
        t->linger_left -= MIN(t->linger_left - 1, loop_now(t->node->loop) - t->waiting_since);
    update(t);
}

static void on_task_exit(void *arg, int status)
{
    struct task *t = arg;

    t->reaped = true;
    t->status = status;
    if (t->unwanted)
        kill(-t->pid, SIGKILL); /* the rest of an abandoned task's group */
    update(t);
}

/* A task that has closed its input earns no more credit, so the owner stops reading. */
static void write_input(void *arg, unsigned events)
{
    struct stream *s = arg;
    struct task *t = s->task;
    ssize_t n = t->input.len ? write(s->fd, t->input.data, t->input.len) : 0;

    (void)events;
    if (n > 0) {
        buf_drop(&t->input, (size_t)n);
        node_answer(t->node, &t->owner, (qt_body){QT_CREDIT, {.credit = (unsigned)n}});
    }
    if ((n < 0 && errno != EAGAIN && errno != EINTR) || (t->input_ended && !t->input.len)) {
        close_stream(s);
        buf_free(&t->input);
    } else {
        watch_set(s->watch, t->input.len ? WATCH_WRITE : 0);
    }
}

static void take_input(struct task *t, const qt_data *data)
{
    if (t->streams[0].fd < 0)
        return;
    if (t->input.len + data->qt_data_len > INPUT_WINDOW) {
        kill(-t->pid, SIGKILL); /* rather than let it succeed on input with a hole in it */
        t->killed = true;
        return;
    }
    buf_add(&t->input, data->qt_data_val, data->qt_data_len);
    t->input_ended |= !data->qt_data_len;
    write_input(&t->streams[0], WATCH_WRITE);
}

void task_take(struct task *t, const qt_msg *msg)
{
    if (t->unwanted)
        return;
    if (msg->body.type == QT_INPUT) {
        take_input(t, &BODY(msg).input);
    } else if (msg->body.type == QT_SIGNAL) {
        t->killed |= BODY(msg).signal == SIGKILL;
        kill(-t->pid, (int)BODY(msg).signal);
    } else if (msg->body.type == QT_CREDIT) {
        t->credit = MIN(t->credit + BODY(msg).credit, QT_WINDOW_MAX);
        update(t);
    }
}

void task_abandon(struct task *t)
{
    if (t->unwanted)
        return;
    kill(-t->pid, SIGTERM);
    kill(-t->pid, SIGCONT);
    timer_in(t->timer, KILL_GRACE_MS);
    let_go(t);
    close_stream(&t->streams[1]);
    close_stream(&t->streams[2]);
    update(t);
}

/* Returns 0 or an errno. */
static int start_process(struct task *t, const struct task_spec *spec)
{
    struct spawn s = {
        .argv = spec->argv,
        .env = spec->env,
        .cwd = spec->cwd,
        .fallback_cwd = spec->fallback_cwd,
        .sets_umask = true,
        .umask = spec->umask & 0777,
        .lean = true,
        .fds = {-1, -1, -1, spec->extra_fd},
        .fd_count = spec->extra_fd ? 4 : 3,
        .last_fd_at = spec->extra_fd_at,
        .group = SPAWN_OWN_GROUP,
        .prepare = spec->prepare,
        .arg = spec->prepare_arg,
    };
    struct error err = {0};

    for (int i = spec->wants_input ? 0 : 1; i < 3 && !err.errnum; i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0) {
            err.errnum = errno;
        } else {
            s.fds[i] = ends[i > 0];
            t->streams[i].fd = ends[i == 0];
            fcntl(t->streams[i].fd, F_SETFL, O_NONBLOCK);
        }
    }
    if (!err.errnum)
        t->pid = spawn(&s, &t->outcome, &err);
    for (int i = 0; i < 3; i++)
        io_close(&s.fds[i]);
    return err.errnum;
}

static void name_task(struct task *t, const struct task_spec *spec)
{
    t->program = xstrdup(spec->argv[0]);
    t->cwd = xstrdup(spec->cwd);
    for (size_t i = 0, len = 0; spec->argv[i] && len < sizeof t->command; i++)
        len += (size_t)snprintf(t->command + len, sizeof t->command - len, "%s%.200s", i ? " " : "",
                                spec->argv[i]);
}

struct task *task_start(struct node *n, const struct task_spec *spec, const struct task_ops *ops,
                        void *arg)
{
    struct task *t = xcalloc(1, sizeof *t);

    *t = (struct task){.node = n, .owner = spec->owner, .ops = ops, .arg = arg, .outcome = -1};
    for (int i = 0; i < 3; i++)
        t->streams[i] = (struct stream){.task = t, .fd = -1};

    int errnum = start_process(t, spec);
    if (errnum) {
        struct report r;

        describe_shortage(n, "cannot start a process", errnum, &r);
        task_refuse(n, &spec->owner, &r);
        task_free(t);
        return NULL;
    }
    name_task(t, spec);
    t->started_at = loop_now(n->loop);
    t->credit = MIN(MAX(spec->window, 1U), (unsigned)QT_WINDOW_MAX);
    t->linger_left = LINGER_MS;
    t->timer = timer_new(n->loop, on_timer, t);
    for (struct stream *s = t->streams; s < t->streams + 3; s++)
        if (s->fd >= 0)
            s->watch = watch_new(n->loop, s->fd, s == t->streams ? write_input : on_output, s);
    loop_on_exit(n->loop, t->pid, on_task_exit, t);

    qt_started started = {(unsigned)t->pid, spec->wants_input ? INPUT_WINDOW : 0};
    node_answer(n, &t->owner, (qt_body){QT_STARTED, {.started = started}});
    update(t);
    return t;
}

void task_free(struct task *t)
{
    if (t->pid > 0 && !t->reaped)
        loop_forget_child(t->node->loop, t->pid);
    let_go(t);
    close_stream(&t->streams[1]);
    close_stream(&t->streams[2]);
    timer_free(t->timer);
    free(t->program);
    free(t->cwd);
    free(t);
}

void task_describe(const struct task *t, struct task_facts *facts)
{
    *facts = (struct task_facts){
        .pid = t->reaped ? 0 : t->pid,
        .started_at = t->started_at,
        .command = t->command,
        .before_exec = t->outcome >= 0 &&
                       poll(&(struct pollfd){.fd = t->outcome, .events = POLLIN}, 1, 0) == 0,
        .output_blocked = !t->credit && !t->unwanted,
    };
}
