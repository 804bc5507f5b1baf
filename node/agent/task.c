#include "node/agent/task.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/spawn_pool.h"
#include "lib/util/task_life.h"
#include "lib/util/task_pipes.h"
#include "node/agent/spawner_msg.h"

enum {
    SMALL_PEAK_KIB = 16 * 1024,
    INPUT_WINDOW = 512 * 1024,
    READ_MAX = QT_DATA_MAX - WIRE_OUTPUT_HEAD /* so that a message is one segment */
};

struct agent_task {
    struct node *node;
    struct asker owner;
    const struct task_ops *ops;
    void *arg;
    bool marked, outlives_owner;
    bool abandoned; /* the owner is gone */
    unsigned step, rank, spawned_by;
    struct taps *taps;
    int extra_fd_at;
    char *program, *cwd;
    char command[128];

    struct task_life life;
    struct timer *timer;
    struct task_pipes pipes;
    ino_t written_to[2]; /* the pipes that the task itself has */
    size_t credit;
    size_t input_taken; /* and not yet granted again */

    struct lineage lineage;
    struct spawned *spawned; /* while a spawner starts it, or is its parent */
    int outcome;             /* from spawn() */
    struct spawn_end end;

    struct inner_tasks *inner;
    struct watched_rank *watched; /* if it has a limit on memory */
    struct memory_use memory;
    bool was_too_large; /* and so we ended it */
};

static void send_exited(struct node *n, const struct asker *owner, qt_exited exited,
                        const struct report *r)
{
    qt_report wire = r ? wire_from_report(r) : (qt_report){0};

    exited.report = r ? &wire : NULL;
    node_answer(n, owner, (qt_body){QT_EXITED, {.exited = exited}});
    if (r && !(owner->client & QT_GUEST)) /* the job's own work has not failed */
        node_tell(n, QT_LEADER, (qt_body){QT_TASK_TROUBLE, {.report = wire}});
}

void task_refuse(struct node *n, const struct asker *owner, const struct report *r)
{
    send_exited(n, owner, (qt_exited){.status = EXIT_QTETHER, .ours = true}, r);
}

static void refuse_start(const struct agent_task *t, int errnum)
{
    struct report r;

    child_report_failure(&r, t->node->host, &(struct spawn_failure){SPAWN_SETUP, errnum}, "", "");
    task_refuse(t->node, &t->owner, &r);
}

static void describe_failure(const struct agent_task *t, const struct spawn_failure *f,
                             struct report *r)
{
    if (f->step != SPAWN_SETUP || f->errnum != EMFILE || !t->extra_fd_at) {
        child_report_failure(r, t->node->host, f, t->program, t->cwd);
        return;
    }
    report_init(r, CAUSE_LIMIT_REACHED, t->node->host,
                "MPI needs descriptor %d, which is past the hard limit on open files",
                t->extra_fd_at);
    REPORT_SET(r->check, "ulimit -Hn; a program without MPI can run with --mpi none");
}

static void report_end(struct agent_task *t)
{
    int status = t->was_too_large ? W_EXITCODE(0, SIGKILL) : task_life_status(&t->life);
    qt_exited exited = {
        .status = (unsigned)spawn_shell_status(status),
        .signal = (unsigned)spawn_signal(status),
        .cpu_us = t->end.cpu_us,
        .max_rss_bytes = MAX(t->end.max_rss_bytes, t->memory.peak),
    };
    struct spawn_failure failure;
    struct report r;
    bool explained = exited.status >= EXIT_CANNOT_RUN && spawn_failed(t->outcome, &failure);

    if (explained) {
        describe_failure(t, &failure, &r);
        exited.ours = r.cause != CAUSE_EXEC_FAILED;
    } else if (t->was_too_large) {
        child_report_over_limit(&r, t->node->host, t->memory.peak, t->memory.limit);
        explained = true;
    } else if (!t->life.killed) {
        explained = child_report_kill(&r, t->node->host, &t->end, t->ops->oom_watch(t->arg),
                                      scheduler_detect(t->node->job.scheduler)->cpu_limit_names);
    }
    send_exited(t->node, &t->owner, exited, explained ? &r : NULL);
}

static uint64_t now(const struct agent_task *t)
{
    return loop_now(t->node->loop);
}

/* Call it last, after anything has happened to the task: it may free it. */
static void advance(void *arg)
{
    struct agent_task *t = arg;

    if (task_pipes_output_closed(&t->pipes))
        task_life_output_closed(&t->life);
    if (!task_life_is_over(&t->life)) {
        timer_at(t->timer, task_life_due(&t->life, now(t)));
        return;
    }
    if (!t->abandoned)
        report_end(t);
    t->ops->over(t->arg);
}

static void on_timer(void *arg)
{
    struct agent_task *t = arg;

    task_life_tick(&t->life, now(t));
    advance(t);
}

static struct memory_use describe_memory(void *arg)
{
    struct agent_task *t = arg;

    t->memory.lineage = t->lineage;
    return t->memory;
}

static void on_memory_seen(void *arg, const struct memory_use *use)
{
    struct agent_task *t = arg;

    t->memory = *use;
    if (!memory_limit_is_passed(use))
        return;
    t->was_too_large |= task_life_kill(&t->life, now(t));
    timer_soon(t->timer);
}

/* A shim's command is its process group, as with ssh: a daemon that it started lives on. */
static bool signal_all(void *arg, int sig)
{
    struct agent_task *t = arg;

    if (!t->marked)
        return lineage_signal_group(&t->lineage, sig);
    return descendants_signal(t->ops->processes(t->arg), &t->lineage, sig) > 0;
}

static void stop_output(void *arg)
{
    task_pipes_stop_output(&((struct agent_task *)arg)->pipes);
}

static bool has_writer(void *arg)
{
    return task_pipes_has_writer(&((struct agent_task *)arg)->pipes);
}

static bool has_work(void *arg)
{
    struct agent_task *t = arg;

    return lineage_has_work(&t->lineage, t->ops->processes, t->arg);
}

static void name_awaited(const struct agent_task *t, enum task_wait what, struct buf *out)
{
    struct proc_table *table = t->ops->processes(t->arg);

    if (what == TASK_WAITS_FOR_WORK
            ? !descendants_name_work(table, &t->lineage, out)
            : !proc_table_name_writers(table, t->written_to, COUNT_OF(t->written_to), out))
        buf_printf(out, "a process that cannot be inspected");
}

static void report_wait(void *arg, enum task_wait what, bool is_long)
{
    struct agent_task *t = arg;
    int status = task_life_status(&t->life);
    struct buf names = {0};

    if (is_long)
        name_awaited(t, what, &names);
    node_answer(t->node, &t->owner,
                (qt_body){QT_HELD,
                          {.held = {.status = (unsigned)spawn_shell_status(status),
                                    .signal = (unsigned)spawn_signal(status),
                                    .holders = buf_str(&names),
                                    .for_output = what == TASK_WAITS_FOR_WRITER}}});
    buf_free(&names);
}

static size_t output_room(void *arg)
{
    return MIN(((struct agent_task *)arg)->credit, (size_t)READ_MAX);
}

/* Unless it is tapped, it reads straight into the channel to the owner. */
static ssize_t pass_output(void *arg, unsigned stream, int fd, size_t max)
{
    static char piece[READ_MAX];
    struct agent_task *t = arg;
    const struct asker *to = &t->owner;
    qt_msg msg = {to->node, to->client, true, to->tag, {QT_OUTPUT, {.output = {.stream = stream}}}};
    bool tapped = taps_want(t->taps, t->step);
    struct buf *channel = tapped ? NULL : tree_stream(t->node->tree, to->node);
    ssize_t n = channel ? wire_read_output(channel, &msg, fd, max) : read(fd, piece, max);

    if (tapped && n > 0) {
        BODY(&msg).output.data = (qt_data){(u_int)n, piece};
        node_answer(t->node, to, msg.body);
        taps_copy(t->taps, t->step, t->rank, &BODY(&msg).output);
    }
    t->credit -= (size_t)MAX(n, 0);
    return n;
}

/* Credit for each write would be spent in pieces as small, which split further and never join. */
static void grant_input(void *arg, size_t len)
{
    struct agent_task *t = arg;

    t->input_taken += len;
    if (t->input_taken < INPUT_WINDOW / 4)
        return;
    node_answer(t->node, &t->owner, (qt_body){QT_CREDIT, {.credit = (unsigned)t->input_taken}});
    t->input_taken = 0;
}

static void take_input(struct agent_task *t, const qt_data *data)
{
    if (t->pipes.input.len + data->qt_data_len <= INPUT_WINDOW)
        task_pipes_write(&t->pipes, data->qt_data_val, data->qt_data_len);
    else /* rather than let it succeed on input with a hole in it */
        task_life_end(&t->life, SIGKILL, now(t));
}

static void signal_group(struct agent_task *t, int sig)
{
    if (task_life_signal(&t->life, sig, now(t)))
        lineage_signal_group(&t->lineage, sig);
}

bool task_signal_as_rank(struct agent_task *t, unsigned step, int sig)
{
    if (!step || (t->step != step && t->spawned_by != step) || t->abandoned || !t->life.started)
        return false;
    signal_group(t, sig);
    timer_soon(t->timer);
    return true;
}

void task_take(struct agent_task *t, const qt_msg *msg)
{
    if (t->abandoned || !t->life.started)
        return;
    if (msg->body.type == QT_INPUT) {
        take_input(t, &BODY(msg).input);
    } else if (msg->body.type == QT_SIGNAL) {
        signal_group(t, (int)BODY(msg).signal);
    } else if (msg->body.type == QT_END_TASK) {
        task_life_end(&t->life, (int)(BODY(msg).signal % SIGSYS), now(t));
    } else if (msg->body.type == QT_STOP_STDOUT) {
        task_pipes_close(&t->pipes, STDOUT_FILENO);
    } else if (msg->body.type == QT_CREDIT) {
        t->credit = MIN(t->credit + BODY(msg).credit, QT_WINDOW_MAX);
        task_pipes_update(&t->pipes);
    }
    advance(t);
}

void task_abandon(struct agent_task *t)
{
    t->abandoned = true;
    if (!t->outlives_owner)
        task_life_end(&t->life, SIGTERM, now(t));
    task_pipes_close_all(&t->pipes);
    advance(t);
}

static void on_started(void *arg, pid_t pid, pid_t group, int outcome)
{
    struct agent_task *t = arg;
    qt_started started = {(unsigned)pid, t->pipes.streams[0].fd >= 0 ? INPUT_WINDOW : 0};

    t->lineage.pid = pid;
    t->lineage.group = group;
    t->outcome = outcome;
    task_life_started(&t->life);
    task_pipes_watch(&t->pipes, t->node->loop);
    if (!t->abandoned)
        node_answer(t->node, &t->owner, (qt_body){QT_STARTED, {.started = started}});
}

static void on_not_started(void *arg, int errnum)
{
    struct agent_task *t = arg;

    t->spawned = NULL;
    refuse_start(t, errnum);
    t->ops->over(t->arg);
}

static void on_ended(void *arg, const struct spawn_end *end)
{
    struct agent_task *t = arg;

    t->spawned = NULL;
    t->end = *end;
    t->lineage.reaped = true;
    task_life_reaped(&t->life, end->status, now(t));
    advance(t);
}

static void on_reaped(void *arg, int status)
{
    (void)status;
    on_ended(arg, loop_last_end(((struct agent_task *)arg)->node->loop));
}

/* Nobody can tell us its status now, so we decide it. */
static void on_orphaned(void *arg)
{
    struct agent_task *t = arg;

    t->life.killed = true;
    if (!task_life_end(&t->life, SIGKILL, now(t)))
        signal_all(t, SIGKILL);
    on_ended(t, &(struct spawn_end){.status = W_EXITCODE(0, SIGKILL)});
}

/* A pooled child's peak of memory is reported as at least our own. */
static bool own_peak_is_small(void)
{
    struct rusage own;

    return getrusage(RUSAGE_SELF, &own) == 0 && own.ru_maxrss <= SMALL_PEAK_KIB;
}

/* Returns 0 or an errno. */
static int start_here(struct agent_task *t, struct spawn *s)
{
    struct spawn_ids ids = {0};
    struct error err;
    int outcome;

    s->ids = &ids;
    if ((own_peak_is_small() ? spawn_pooled(s, sizeof(struct binding), &outcome, &err)
                             : spawn(s, &outcome, &err)) < 0)
        return err.errnum;
    loop_on_exit(t->node->loop, ids.pid, on_reaped, t);
    on_started(t, ids.pid, ids.group, outcome);
    return 0;
}

/* Returns 0 or an errno. */
static int start_process(struct agent_task *t, const struct task_spec *spec)
{
    static const struct spawned_events events = {on_started, on_not_started, on_ended, on_orphaned};
    struct spawn s = {
        .program = spec->program,
        .argv = spec->argv,
        .env = spec->env,
        .cwd = spec->cwd,
        .fallback_cwd = spec->fallback_cwd,
        .sets_umask = true,
        .umask = spec->umask & 0777,
        .limits = spec->limits,
        .mark = t->lineage.mark,
        .fds = {-1, -1, -1, spec->extra_fd},
        .fd_count = spec->extra_fd ? 4 : 3,
        .last_fd_at = spec->extra_fd_at,
        .group = spec->of_step ? spawn_group_as_in_script(spec->argv) : SPAWN_OWN_GROUP,
    };
    int errnum = task_pipes_open(&t->pipes, spec->wants_input, s.fds);

    if (spec->flags & QT_LAUNCH_LISTS_TASKS && !spec->extra_fd &&
        (t->inner = inner_tasks_new(t->node->loop, &s.fds[QT_LISTING_FD])))
        s.fd_count = QT_LISTING_FD + 1;
    if (!errnum && spec->divert)
        errnum = spec->divert(spec->divert_arg, s.fds);
    for (int i = 0; i < 2; i++)
        t->written_to[i] = pipe_identity(s.fds[i + 1]);
    spawner_msg_bind(&s, spec->binding);
    if (!errnum && !spec->spawner)
        errnum = start_here(t, &s);
    else if (!errnum && !(t->spawned = spawner_spawn(spec->spawner, &s, spec->binding, &events, t)))
        errnum = errno;
    for (int i = 0; i < (t->inner ? s.fd_count : 3); i++)
        io_close(&s.fds[i]);
    return errnum;
}

static void name_task(struct agent_task *t, const struct task_spec *spec)
{
    t->program = xstrdup(spec->program ? spec->program : spec->argv[0]);
    t->cwd = xstrdup(spec->cwd);
    for (size_t i = 0, len = 0; spec->argv[i] && len < sizeof t->command; i++)
        len += (size_t)snprintf(t->command + len, sizeof t->command - len, "%s%.200s", i ? " " : "",
                                spec->argv[i]);
}

static void end_leftovers(struct agent_task *t)
{
    snprintf(t->command, sizeof t->command, "what a rank has left running");
    t->lineage.reaped = true;
    task_life_started(&t->life);
    task_life_reaped(&t->life, 0, now(t));
    task_life_output_closed(&t->life);
    task_life_end(&t->life, SIGTERM, now(t));
    timer_soon(t->timer);
}

struct agent_task *task_start(struct node *n, const struct task_spec *spec,
                              const struct task_ops *ops, void *arg)
{
    static const struct task_pipes_ops pipes_ops = {output_room, pass_output, grant_input, advance};
    static const struct task_life_ops as_command = {signal_all, stop_output, has_writer, NULL,
                                                    NULL};
    static const struct task_life_ops as_rank = {signal_all, stop_output, has_writer, has_work,
                                                 report_wait};
    static const struct watched_rank_ops memory_ops = {describe_memory, on_memory_seen};
    struct agent_task *t = xcalloc(1, sizeof *t);

    *t = (struct agent_task){
        .node = n,
        .owner = spec->owner,
        .ops = ops,
        .arg = arg,
        .marked = spec->of_step || spec->flags & QT_LAUNCH_MARKED,
        .outlives_owner = spec->outlives_owner || spec->flags & QT_LAUNCH_AS_LOGIN,
        .step = spec->step,
        .spawned_by = spec->spawned_by,
        .rank = spec->rank,
        .taps = spec->taps,
        .extra_fd_at = spec->extra_fd_at,
        .life = {.ops = spec->of_step ? &as_rank : &as_command,
                 .arg = t,
                 .all_or_nothing = spec->flags & QT_LAUNCH_WHOLE},
        .timer = timer_new(n->loop, on_timer, t),
        .credit = MIN(MAX(spec->window, 1U), (unsigned)QT_WINDOW_MAX),
        .outcome = -1,
        .memory.limit = spec->memory_limit,
    };
    t->lineage.mark = !t->marked || spec->mark ? spec->mark : lineage_new_mark();
    t->lineage.parent = spawner_pid(spec->spawner);
    task_life_begin(&t->life, now(t));
    task_pipes_init(&t->pipes, &pipes_ops, t);
    if (!spec->argv) {
        end_leftovers(t);
        return t;
    }
    name_task(t, spec);

    int errnum = start_process(t, spec);
    if (errnum) {
        refuse_start(t, errnum);
        task_free(t);
        return NULL;
    }
    if (t->memory.limit)
        t->watched = rank_memory_watch(spec->memory, &memory_ops, t);
    return t;
}

void task_free(struct agent_task *t)
{
    if (t->life.started && !t->life.reaped)
        loop_forget_child(t->node->loop, t->lineage.pid);
    spawned_forget(t->spawned);
    rank_memory_forget(t->watched);
    inner_tasks_free(t->inner);
    task_pipes_close_all(&t->pipes);
    io_close(&t->outcome);
    timer_free(t->timer);
    free(t->program);
    free(t->cwd);
    free(t);
}

struct inner_tasks *task_inner(const struct agent_task *t)
{
    return t->inner;
}

void task_describe(const struct agent_task *t, struct task_facts *facts)
{
    enum task_wait what = task_life_wait(&t->life);
    struct buf names = {0};

    *facts = (struct task_facts){
        .pid = t->life.reaped ? 0 : t->lineage.pid,
        .started_at = t->life.began_at,
        .step = t->step,
        .rank = t->rank,
        .command = t->command,
        .before_exec = t->outcome >= 0 &&
                       poll(&(struct pollfd){.fd = t->outcome, .events = POLLIN}, 1, 0) == 0,
        .output_blocked = !t->credit && !t->abandoned,
    };
    if (!what)
        return;
    name_awaited(t, what, &names);
    snprintf(facts->holders, sizeof facts->holders, "%s to %s", buf_str(&names),
             what == TASK_WAITS_FOR_WORK ? "end" : "close its output");
    buf_free(&names);
}
