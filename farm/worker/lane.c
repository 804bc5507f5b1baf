#include "farm/worker/lane.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/spawn.h"

enum {
    DOOM_MS = 900,
    LINGERED_MS = 200,
    BACKLOG_MAX = 256 * 1024,
};

static uint64_t clock_us(void)
{
    struct timespec ts;

    clock_gettime(CLOCK_MONOTONIC, &ts);
    return (uint64_t)ts.tv_sec * 1000000 + (uint64_t)ts.tv_nsec / 1000;
}

struct lineage attempt_lineage(const struct lane_task *a)
{
    struct lineage l = {.pid = a->process.ids.pid, .reaped = a->life.reaped};

    l.group = l.pid ? a->process.ids.group : 0;
    l.mark = a->process.mark;
    return l;
}

qt_ending attempt_ending(const struct lane_task *a)
{
    if (a->life.course == TASK_LEFT_ALONE)
        return QT_BY_ITSELF;
    return a->life.timed_out ? QT_BY_TIMEOUT : QT_BY_STOP;
}

static void put_printed(struct lanes *l, uint64_t id, unsigned stream, const char *data, size_t len)
{
    lanes_put(l, (qt_errand){QT_PRINTED, {.printed = {id, stream, {(u_int)len, (char *)data}}}},
              false);
}

static bool is_crowded(const struct lanes *l)
{
    return l->blocked && l->out.len > BACKLOG_MAX;
}

static void on_printed(void *arg, unsigned stream, const char *data, size_t len)
{
    struct lane *lane = arg;
    struct lane_task *a = &lane->attempt;
    struct lanes *l = lane->all;

    pthread_mutex_lock(&l->lock);
    if (is_crowded(l)) {
        task_life_hold(&a->life, lanes_now(l));
        while (is_crowded(l))
            pthread_cond_wait(&l->room, &l->lock);
        task_life_release(&a->life, lanes_now(l));
    }
    if (!lane->abandoned)
        put_printed(l, a->task->run.id, stream, data, len);
    pthread_mutex_unlock(&l->lock);
}

static void on_held(void *arg, bool held)
{
    struct lane *lane = arg;

    pthread_mutex_lock(&lane->all->lock);
    (held ? task_life_hold : task_life_release)(&lane->attempt.life, lanes_now(lane->all));
    pthread_mutex_unlock(&lane->all->lock);
}

static void on_opened(void *arg)
{
    struct lane *lane = arg;

    pthread_mutex_lock(&lane->all->lock);
    task_life_begin(&lane->attempt.life, lanes_now(lane->all));
    pthread_mutex_unlock(&lane->all->lock);
}

/* Under the lock, so that nobody signals the number once it is free for another process. */
static void on_exited(void *arg)
{
    struct lane *lane = arg;
    struct lane_task *a = &lane->attempt;
    struct spawn_end end = {0};

    pthread_mutex_lock(&lane->all->lock);
    spawn_reap(a->process.ids.pid, 0, &end);
    task_life_reaped(&a->life, end.status, lanes_now(lane->all));
    pthread_mutex_unlock(&lane->all->lock);
}

static struct proc_table *take_table(void *arg)
{
    return *(struct proc_table **)arg = proc_table_take();
}

/* Returns with the lock held, once the work that the task has left behind has ended too. A task
 * that is being ended must lose its daemons as well, which the overseer sees to. */
static void wait_for_the_rest(struct lane *lane)
{
    struct lane_task *a = &lane->attempt;
    struct lanes *l = lane->all;
    struct lineage lineage = attempt_lineage(a);

    for (unsigned ms = 1;; ms = MIN(ms * 2, LANES_TICK_MS)) {
        struct proc_table *table = NULL;
        bool remains = lineage.pid && lineage_has_work(&lineage, take_table, &table);

        proc_table_free(table);
        pthread_mutex_lock(&l->lock);
        lanes_reap_orphans(l); /* older kernels hand them to this thread */
        a->has_work = remains;
        task_life_output_closed(&a->life);
        if (!lineage.pid || lane->abandoned || task_life_is_over(&a->life))
            return;
        pthread_mutex_unlock(&l->lock);
        if (ms < LANES_TICK_MS) /* the main thread may have one to reap */
            eventfd_write(l->wake_fd, 1);
        usleep(ms * 1000);
    }
}

/* A scheduler that ends the job kills its processes one by one. A task that it reaches before us is
 * lost with its host, and must not be reported as failed, nor as done if it was the work in the
 * background that was killed. */
static bool may_be_doomed(struct lanes *l, const struct lane_task *a)
{
    int sig = spawn_shell_status(a->life.status) - EXIT_SIGNAL_BASE; /* also a shell's child's */
    bool lingered = a->life.reaped && lanes_now(l) - a->life.reaped_at >= LINGERED_MS;

    return a->life.course == TASK_LEFT_ALONE &&
           (sig == SIGKILL || sig == SIGTERM ||
            (lingered && l->orphans_killed != a->orphans_killed));
}

static void explain_kill(struct lane *lane)
{
    const struct lane_task *a = &lane->attempt;
    struct lanes *l = lane->all;
    struct buf text = {0};
    struct report r;

    if (a->life.killed || lane->abandoned ||
        !child_report_oom(&r, l->host, a->life.status, &l->oom))
        return;
    report_format_line(&r, &text);
    put_printed(l, a->task->run.id, STDERR_FILENO, text.data, text.len);
    buf_free(&text);
}

static bool has_files(const struct process *p)
{
    return p->files[0].path || p->files[1].path;
}

/* Called without the lock, and returns with it. Returns false with FAULT if it did not start. */
static bool run_to_the_end(struct lane *lane, qt_result *result, struct report *fault)
{
    struct lane_task *a = &lane->attempt;
    struct process *p = &a->process;
    struct lanes *l = lane->all;
    uint64_t began_us = clock_us();
    bool started = process_run(p, fault);

    if (!started || !l->brief->durable)
        process_close_files(p);
    wait_for_the_rest(lane);
    explain_kill(lane);

    int status = task_life_status(&a->life);
    result->run_us = clock_us() - began_us;
    result->ending = attempt_ending(a);
    result->status = p->failure ? p->failure : (unsigned)spawn_shell_status(status);
    result->signal = p->failure ? 0 : (unsigned)spawn_signal(status);
    if (may_be_doomed(l, a)) {
        pthread_mutex_unlock(&l->lock);
        usleep(DOOM_MS * 1000);
        pthread_mutex_lock(&l->lock);
    }
    return started;
}

void lane_synced(void *arg, struct unsynced *u, const struct error *err)
{
    struct lanes *l = arg;
    char *text = err ? xasprintf("qtether: %s\n", err->text) : NULL;

    pthread_mutex_lock(&l->lock);
    if (text)
        put_printed(l, u->result.id, STDERR_FILENO, text, strlen(text));
    if (text && !u->result.status)
        u->result.status = EXIT_QTETHER;
    l->syncing--;
    lanes_put_result(l, &u->result);
    pthread_mutex_unlock(&l->lock);
    queued_free(u->task);
    free(u);
    free(text);
}

static void hand_to_syncer(struct lanes *l, const struct process *p, const qt_result *result,
                           struct queued *q)
{
    struct unsynced *u = xcalloc(1, sizeof *u);

    *u = (struct unsynced){.files = {p->files[0], p->files[1]}, .result = *result, .task = q};
    l->syncing++;
    pthread_mutex_unlock(&l->lock);
    syncer_add(l->syncer, u);
    pthread_mutex_lock(&l->lock);
}

/* Called and returns with the lock held. */
static void run_task(struct lane *lane, struct queued *q)
{
    static const struct process_ops ops = {on_printed, on_held, on_opened, on_exited};
    struct lane_task *a = &lane->attempt;
    struct lanes *l = lane->all;
    qt_result result = {.id = q->run.id, .began_ms = clock_calendar_ms()};
    struct report fault;

    *a = (struct lane_task){.task = q,
                            .process = {.run = &q->run,
                                        .brief = l->brief,
                                        .shell = &l->shell,
                                        .host = l->host,
                                        .mark = lineage_new_inner_mark(),
                                        .ops = &ops,
                                        .arg = lane},
                            .life = {.ops = &overseer_life_ops,
                                     .arg = lane,
                                     .timeout_ms = l->brief->timeout_ms,
                                     .outwaits_stuck = true},
                            .began = lanes_now(l),
                            .began_ms = result.began_ms,
                            .orphans_killed = l->orphans_killed,
                            .has_work = true};
    task_life_begin(&a->life, a->began);
    l->running++;
    pthread_mutex_unlock(&l->lock);

    bool started = run_to_the_end(lane, &result, &fault);
    if (lane->abandoned)
        return;
    l->running--;
    a->task = NULL;
    if (has_files(&a->process)) {
        hand_to_syncer(l, &a->process, &result, q);
        return;
    }
    if (started) {
        lanes_put_result(l, &result);
    } else {
        qt_report wire = wire_from_report(&fault);

        lanes_put(l, (qt_errand){QT_RETURNED, {.returned = {q->run.id, &wire}}}, true);
        lanes_return_queued(l, NULL);
    }
    queued_free(q);
}

void *lane_serve(void *arg)
{
    struct lane *lane = arg;
    struct lanes *l = lane->all;

    lane->thread_id = (pid_t)syscall(SYS_gettid);
    pthread_mutex_lock(&l->lock);
    while (!l->closing && !lane->abandoned) {
        if (l->queued)
            run_task(lane, lanes_dequeue(l));
        else
            pthread_cond_wait(&l->work, &l->lock);
    }

    bool abandoned = lane->abandoned;
    pthread_mutex_unlock(&l->lock);
    if (abandoned) {
        process_close_files(&lane->attempt.process);
        queued_free(lane->attempt.task);
        pthread_detach(pthread_self());
        free(lane);
    }
    return NULL;
}
