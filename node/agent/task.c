#include "node/agent/task.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/io.h"
#include "lib/util/spawn.h"
#include "node/agent/spawner_msg.h"

enum {
    INPUT_WINDOW = 512 * 1024,
    PIPE_FIRST = 65536, /* the kernel's default; grown for a task that fills it */
    PIPE_BULK = 512 * 1024,
    READ_BULK = QT_DATA_MAX - WIRE_OUTPUT_HEAD, /* so that a message is one segment */
    READS_AT_ONCE = 4,
    KILL_GRACE_MS = 3000,
    KILL_PATIENCE_MS = 5000, /* for a process that is stuck in the kernel */
    LOOK_MS = 50,
    HELD_MS = 1000,
    HELD_LONG_MS = 10000,
};

/* A task goes down this list. Unless it is made to end, it stays in the first. */
enum fate {
    LEFT_ALONE,
    ENDING, /* its processes are killed at KILL_AT */
    ENDED   /* they are gone, so only what is already in the pipes is output */
};

struct stream {
    struct task *task;
    int fd; /* -1 once closed */
    struct watch *watch;
    bool grown;
    size_t left; /* to read, once the task has ENDED */
};

struct task {
    struct node *node;
    struct asker owner;
    const struct task_ops *ops;
    void *arg;
    unsigned flags;
    bool of_step;
    int extra_fd_at;
    struct lineage lineage;
    struct spawned *spawned; /* while a spawner starts it, or is its parent */
    bool killed;             /* by a SIGKILL of ours */
    bool abandoned;          /* the owner is gone */
    bool told_to_end;        /* by a signal from the owner */
    int cut_by; /* a signal that went to the writers after the first process had ended */
    enum fate fate;
    uint64_t kill_at;
    int status;
    int outcome; /* from spawn() */
    uint64_t started_at, reaped_at;
    char *program, *cwd;
    char command[128];
    struct stream streams[3];
    size_t credit;
    struct buf input;
    bool input_ended;
    struct timer *timer;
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
    report_init(r, cause_of_errno(errnum), n->host, "%s: %s", what, strerror(errnum));
    shortage_explain(errnum, r);
}

static void describe_failure(const struct task *t, const struct spawn_failure *f, struct report *r)
{
    const char *host = t->node->host;

    if (f->step == SPAWN_CHDIR) {
        report_init(r, CAUSE_CWD_MISSING, host, "cannot enter %.900s: %s", t->cwd,
                    strerror(f->errnum));
        REPORT_SET(r->likely, "the directory is not on a file system that this host shares");
    } else if (f->step == SPAWN_EXEC && cause_of_errno(f->errnum) == CAUSE_UNKNOWN) {
        report_init(r, CAUSE_EXEC_FAILED, host, "cannot run %.900s: %s", t->program,
                    strerror(f->errnum));
    } else if (f->errnum == EMFILE && t->extra_fd_at) {
        report_init(r, CAUSE_LIMIT_REACHED, host,
                    "MPI needs descriptor %d, which is past the hard limit on open files",
                    t->extra_fd_at);
        REPORT_SET(r->check, "ulimit -Hn; a program without MPI can run with --mpi none");
    } else {
        describe_shortage(t->node, "cannot set up the task's process", f->errnum, r);
    }
}

/* Success needs all the output, so it does not outlast a signal to the last writers. */
static qt_exited describe_status(const struct task *t)
{
    int status = t->status ? t->status : W_EXITCODE(0, t->cut_by);

    return (qt_exited){
        .status = (unsigned)spawn_shell_status(status),
        .signal = WIFSIGNALED(status) ? (unsigned)WTERMSIG(status) : 0,
    };
}

static void report_end(struct task *t)
{
    qt_exited exited = describe_status(t);
    struct spawn_failure failure;
    struct report r;
    bool explained = false;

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

static void close_streams(struct task *t)
{
    for (int i = 0; i < 3; i++)
        close_stream(&t->streams[i]);
    buf_free(&t->input);
}

/* Call it last: it may free T. */
static void update(struct task *t)
{
    if (t->lineage.reaped && !output_open(t) && t->fate != ENDING) {
        if (!t->abandoned)
            report_end(t);
        t->ops->over(t->arg);
        return;
    }
    for (int i = 1; i < 3; i++)
        if (t->streams[i].watch)
            watch_set(t->streams[i].watch, t->credit ? WATCH_READ : 0);
}

/* Whether a process has the output open, as opposed to its waiting in the pipes for credit. */
static bool output_held(const struct task *t)
{
    for (int i = 1; i < 3; i++)
        if (t->streams[i].fd >= 0 && poll(&(struct pollfd){.fd = t->streams[i].fd}, 1, 0) == 0)
            return true;
    return false;
}

static void name_holders(const struct task *t, struct buf *out)
{
    ino_t pipes[] = {pipe_identity(t->streams[1].fd), pipe_identity(t->streams[2].fd)};

    if (!proc_table_name_writers(t->ops->processes(t->arg), pipes, COUNT_OF(pipes), out))
        buf_printf(out, "a process that cannot be inspected");
}

static void report_held(struct task *t)
{
    uint64_t long_at = t->reaped_at + HELD_LONG_MS;
    qt_exited exited = describe_status(t);
    struct buf holders = {0};

    if (!output_held(t))
        return;
    if (loop_now(t->node->loop) < long_at)
        timer_at(t->timer, long_at);
    else
        name_holders(t, &holders);
    node_answer(t->node, &t->owner,
                (qt_body){QT_HELD, {.held = {exited.status, exited.signal, buf_str(&holders)}}});
    buf_free(&holders);
}

/* A shim's command is its process group, as with ssh: a daemon that it started lives on. */
static bool signal_all(struct task *t, int sig)
{
    if (!t->of_step && !(t->flags & QT_LAUNCH_MARKED))
        return lineage_signal_group(&t->lineage, sig);
    if (!t->lineage.mark)
        t->lineage.mark = lineage_new_mark();
    return descendants_signal(t->ops->processes(t->arg), &t->lineage, sig) > 0;
}

static void note_cut(struct task *t, int sig)
{
    if (t->lineage.reaped && !t->cut_by && output_held(t))
        t->cut_by = sig;
}

/* SIG may be 0, for processes that have had their warning. */
static void start_ending(struct task *t, int sig)
{
    if (t->fate != LEFT_ALONE)
        return;
    t->fate = ENDING;
    t->kill_at = loop_now(t->node->loop) + (sig == SIGKILL ? 0 : KILL_GRACE_MS);
    note_cut(t, sig);
    if (sig && signal_all(t, sig))
        signal_all(t, SIGCONT);
    /* Tasks that end together look at the same moments, and so share a table. */
    timer_at(t->timer, (loop_now(t->node->loop) / LOOK_MS + 1) * LOOK_MS);
}

/* A writer that is out of our reach must not hold up a task that was ended. */
static void stop_at_what_is_written(struct task *t)
{
    note_cut(t, SIGKILL);
    for (struct stream *s = t->streams + 1; s < t->streams + 3; s++) {
        int waiting = 0;

        ioctl(s->fd, FIONREAD, &waiting);
        s->left = (size_t)waiting;
        if (!s->left)
            close_stream(s);
    }
}

static void continue_ending(struct task *t)
{
    uint64_t now = loop_now(t->node->loop);
    bool due = now >= t->kill_at;

    if (due) {
        note_cut(t, SIGKILL);
        t->killed |= !t->lineage.reaped;
    }
    if ((signal_all(t, due ? SIGKILL : 0) || !t->lineage.reaped) &&
        now < t->kill_at + KILL_PATIENCE_MS) {
        timer_at(t->timer, (now / LOOK_MS + 1) * LOOK_MS);
        return;
    }
    t->fate = ENDED;
    stop_at_what_is_written(t);
    update(t);
}

static void on_timer(void *arg)
{
    struct task *t = arg;

    if (t->fate == ENDING)
        continue_ending(t);
    else
        report_held(t);
}

/* Reads once from S, straight into the channel to the owner. Returns whether more may wait. */
static bool pass_output(struct stream *s)
{
    static char dropped[READ_BULK];
    struct task *t = s->task;
    const struct asker *to = &t->owner;
    qt_output output = {.stream = (unsigned)(s - t->streams)};
    qt_msg msg = {to->node, to->client, true, to->tag, {QT_OUTPUT, {.output = output}}};
    struct buf *channel = tree_stream(t->node->tree, to->node);
    size_t max = MIN(MIN(t->credit, s->left), s->grown ? READ_BULK : PIPE_FIRST);
    ssize_t n = channel ? wire_read_output(channel, &msg, s->fd, max) : read(s->fd, dropped, max);

    if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
        close_stream(s);
    if (n <= 0)
        return false;
    t->credit -= (size_t)n;
    if (t->fate == ENDED && !(s->left -= (size_t)n)) {
        close_stream(s);
        return false;
    }
    if (n == PIPE_FIRST && !s->grown) {
        fcntl(s->fd, F_SETPIPE_SZ, PIPE_BULK);
        s->grown = true;
    }
    return (size_t)n == max;
}

static void on_output(void *arg, unsigned events)
{
    struct stream *s = arg;
    struct task *t = s->task;

    (void)events;
    for (int reads = 0; reads < READS_AT_ONCE && t->credit && pass_output(s); reads++)
        continue;
    update(t);
}

static void on_task_exit(void *arg, int status)
{
    struct task *t = arg;

    t->spawned = NULL;
    t->lineage.reaped = true;
    t->reaped_at = loop_now(t->node->loop);
    t->status = status;
    if (status && t->flags & QT_LAUNCH_WHOLE)
        start_ending(t, SIGKILL);
    else if (status && t->told_to_end && output_held(t))
        start_ending(t, 0);
    else if (t->fate == LEFT_ALONE && t->of_step && output_open(t))
        timer_in(t->timer, HELD_MS);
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
        start_ending(t, SIGKILL); /* rather than let it succeed on input with a hole in it */
        t->killed = true;
        return;
    }
    buf_add(&t->input, data->qt_data_val, data->qt_data_len);
    t->input_ended |= !data->qt_data_len;
    write_input(&t->streams[0], WATCH_WRITE);
}

/* The first process decides what a signal means. Once it has ended, one that asks for the end is
 * not left waiting for a writer that ignores it, or that is in another group. */
static void take_signal(struct task *t, int sig)
{
    bool ends =
        sig == SIGHUP || sig == SIGINT || sig == SIGQUIT || sig == SIGTERM || sig == SIGKILL;

    t->killed |= sig == SIGKILL;
    t->told_to_end |= ends;
    if (ends && t->lineage.reaped && t->fate == LEFT_ALONE && output_held(t))
        start_ending(t, sig);
    else
        lineage_signal_group(&t->lineage, sig);
}

void task_take(struct task *t, const qt_msg *msg)
{
    if (t->abandoned || !t->lineage.pid)
        return;
    if (msg->body.type == QT_INPUT) {
        take_input(t, &BODY(msg).input);
    } else if (msg->body.type == QT_SIGNAL) {
        take_signal(t, (int)BODY(msg).signal);
    } else if (msg->body.type == QT_END_TASK) {
        start_ending(t, (int)(BODY(msg).signal % SIGSYS));
    } else if (msg->body.type == QT_STOP_STDOUT) {
        close_stream(&t->streams[1]);
        update(t);
    } else if (msg->body.type == QT_CREDIT) {
        t->credit = MIN(t->credit + BODY(msg).credit, QT_WINDOW_MAX);
        update(t);
    }
}

void task_abandon(struct task *t)
{
    t->abandoned = true;
    if (!(t->flags & QT_LAUNCH_AS_LOGIN))
        start_ending(t, SIGTERM);
    close_streams(t);
    update(t);
}

static void refuse_for_shortage(const struct task *t, int errnum)
{
    struct report r;

    describe_shortage(t->node, "cannot start a process", errnum, &r);
    task_refuse(t->node, &t->owner, &r);
}

static void begin(struct task *t)
{
    qt_started started = {(unsigned)t->lineage.pid, t->streams[0].fd >= 0 ? INPUT_WINDOW : 0};

    for (struct stream *s = t->streams; s < t->streams + 3; s++)
        if (s->fd >= 0)
            s->watch =
                watch_new(t->node->loop, s->fd, s == t->streams ? write_input : on_output, s);
    node_answer(t->node, &t->owner, (qt_body){QT_STARTED, {.started = started}});
    update(t);
}

static void on_spawned(void *arg, pid_t pid, int outcome, int errnum)
{
    struct task *t = arg;

    if (pid < 0) {
        t->spawned = NULL;
        refuse_for_shortage(t, errnum);
        t->ops->over(t->arg);
        return;
    }
    t->lineage.pid = pid;
    t->outcome = outcome;
    if (t->abandoned) {
        t->fate = LEFT_ALONE;
        start_ending(t, SIGKILL);
    } else {
        begin(t);
    }
}

/* Nobody can tell us its status now, so we decide it. */
static void on_orphaned(void *arg)
{
    struct task *t = arg;

    t->killed = true;
    signal_all(t, SIGKILL);
    start_ending(t, SIGKILL);
    on_task_exit(t, W_EXITCODE(0, SIGKILL));
}

/* Returns 0 or an errno. */
static int start_process(struct task *t, const struct task_spec *spec)
{
    static const struct spawned_events events = {on_spawned, on_task_exit, on_orphaned};
    struct spawn s = {
        .program = spec->program,
        .argv = spec->argv,
        .env = spec->env,
        .cwd = spec->cwd,
        .fallback_cwd = spec->fallback_cwd,
        .sets_umask = true,
        .umask = spec->umask & 0777,
        .limits = spec->limits,
        .lean = true,
        .fds = {-1, -1, -1, spec->extra_fd},
        .fd_count = spec->extra_fd ? 4 : 3,
        .last_fd_at = spec->extra_fd_at,
        .group = SPAWN_OWN_GROUP,
    };
    struct error err = {0};

    if (spec->flags & QT_LAUNCH_MARKED && (t->lineage.mark = lineage_new_mark()))
        softlimits_set(&s.limits, LINEAGE_RESOURCE, t->lineage.mark);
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
    spawner_msg_bind(&s, spec->binding);
    if (!err.errnum && !spec->spawner)
        t->lineage.pid = spawn(&s, &t->outcome, &err);
    else if (!err.errnum &&
             !(t->spawned = spawner_spawn(spec->spawner, &s, spec->binding, &events, t)))
        err.errnum = errno;
    for (int i = 0; i < 3; i++)
        io_close(&s.fds[i]);
    return err.errnum;
}

static void name_task(struct task *t, const struct task_spec *spec)
{
    t->program = xstrdup(spec->program ? spec->program : spec->argv[0]);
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
        t->streams[i] = (struct stream){.task = t, .fd = -1, .left = SIZE_MAX};
    t->flags = spec->flags;
    t->of_step = spec->of_step;
    t->extra_fd_at = spec->extra_fd_at;

    int errnum = start_process(t, spec);
    if (errnum) {
        refuse_for_shortage(t, errnum);
        task_free(t);
        return NULL;
    }
    name_task(t, spec);
    t->started_at = loop_now(n->loop);
    t->credit = MIN(MAX(spec->window, 1U), (unsigned)QT_WINDOW_MAX);
    t->timer = timer_new(n->loop, on_timer, t);
    if (!t->spawned) {
        loop_on_exit(n->loop, t->lineage.pid, on_task_exit, t);
        begin(t);
    }
    return t;
}

void task_free(struct task *t)
{
    if (t->lineage.pid > 0 && !t->lineage.reaped)
        loop_forget_child(t->node->loop, t->lineage.pid);
    spawned_forget(t->spawned);
    close_streams(t);
    io_close(&t->outcome);
    timer_free(t->timer);
    free(t->program);
    free(t->cwd);
    free(t);
}

void task_describe(const struct task *t, struct task_facts *facts)
{
    *facts = (struct task_facts){
        .pid = t->lineage.reaped ? 0 : t->lineage.pid,
        .started_at = t->started_at,
        .command = t->command,
        .before_exec = t->outcome >= 0 &&
                       poll(&(struct pollfd){.fd = t->outcome, .events = POLLIN}, 1, 0) == 0,
        .output_blocked = !t->credit && !t->abandoned,
    };
    if (t->lineage.reaped && output_held(t)) {
        struct buf holders = {0};

        name_holders(t, &holders);
        snprintf(facts->holders, sizeof facts->holders, "%s to close its output",
                 buf_str(&holders));
        buf_free(&holders);
    }
}
