#include "farm/worker/task_thread.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/spawn.h"

enum {
    JOB_KILL_MS = 900,
    LINGERED_MS = 200,
    BACKLOG_MAX = 256 * 1024,
};

static uint64_t clock_us(void)
{
    struct timespec ts;

    clock_gettime(CLOCK_MONOTONIC, &ts);
    return (uint64_t)ts.tv_sec * 1000000 + (uint64_t)ts.tv_nsec / 1000;
}

struct lineage attempt_lineage(const struct task_attempt *a)
{
    struct lineage lineage = {.pid = a->process.ids.pid, .reaped = a->life.reaped};

    lineage.group = lineage.pid ? a->process.ids.group : 0;
    lineage.mark = a->process.mark;
    return lineage;
}

qt_ending attempt_ending(const struct task_attempt *a)
{
    if (a->life.course == TASK_LEFT_ALONE || a->was_too_large)
        return QT_BY_ITSELF;
    return a->life.timed_out ? QT_BY_TIMEOUT : QT_BY_STOP;
}

static void put_printed(struct task_pool *pool, uint64_t id, unsigned stream, const char *data,
                        size_t len)
{
    task_pool_put(
        pool, (qt_farm_content){QT_PRINTED, {.printed = {id, stream, {(u_int)len, (char *)data}}}},
        false);
}

static bool is_backlogged(const struct task_pool *pool)
{
    return pool->blocked && pool->out.len > BACKLOG_MAX;
}

static void on_printed(void *arg, unsigned stream, const char *data, size_t len)
{
    struct task_thread *thread = arg;
    struct task_attempt *a = &thread->attempt;
    struct task_pool *pool = thread->pool;

    pthread_mutex_lock(&pool->lock);
    if (is_backlogged(pool)) {
        task_life_hold(&a->life, task_pool_now(pool));
        while (is_backlogged(pool))
            pthread_cond_wait(&pool->room, &pool->lock);
        task_life_release(&a->life, task_pool_now(pool));
    }
    if (!thread->abandoned)
        put_printed(pool, a->task->run.id, stream, data, len);
    pthread_mutex_unlock(&pool->lock);
}

static void on_held(void *arg, bool held)
{
    struct task_thread *thread = arg;

    pthread_mutex_lock(&thread->pool->lock);
    (held ? task_life_hold : task_life_release)(&thread->attempt.life, task_pool_now(thread->pool));
    pthread_mutex_unlock(&thread->pool->lock);
}

static void on_opened(void *arg)
{
    struct task_thread *thread = arg;

    pthread_mutex_lock(&thread->pool->lock);
    task_life_begin(&thread->attempt.life, task_pool_now(thread->pool));
    pthread_mutex_unlock(&thread->pool->lock);
}

/* Under the lock, so that nobody signals the number once it is free for another process. */
static void on_exited(void *arg)
{
    struct task_thread *thread = arg;
    struct task_attempt *a = &thread->attempt;

    pthread_mutex_lock(&thread->pool->lock);
    spawn_reap(a->process.ids.pid, 0, &a->end);
    task_life_reaped(&a->life, a->end.status, task_pool_now(thread->pool));
    pthread_mutex_unlock(&thread->pool->lock);
}

static struct proc_table *take_table(void *arg)
{
    return *(struct proc_table **)arg = proc_table_take();
}

/* Returns with the lock held, once the work that the task has left behind has ended too. A task
 * that is being ended must lose its daemons as well, which the main thread sees to. */
static void wait_for_the_rest(struct task_thread *thread)
{
    struct task_attempt *a = &thread->attempt;
    struct task_pool *pool = thread->pool;
    struct lineage lineage = attempt_lineage(a);

    for (unsigned ms = 1;; ms = MIN(ms * 2, TASK_POOL_TICK_MS)) {
        struct proc_table *table = NULL;
        bool remains = lineage.pid && lineage_has_work(&lineage, take_table, &table);

        proc_table_free(table);
        pthread_mutex_lock(&pool->lock);
        task_pool_reap_orphans(pool); /* older kernels hand them to this thread */
        a->has_work = remains;
        task_life_output_closed(&a->life);
        if (!lineage.pid || thread->abandoned || task_life_is_over(&a->life))
            return;
        pthread_mutex_unlock(&pool->lock);
        if (ms < TASK_POOL_TICK_MS) /* the main thread may have one to reap */
            eventfd_write(pool->wake_fd, 1);
        usleep(ms * 1000);
    }
}

/* A scheduler that ends the job kills its processes one by one. A task that it reaches before us is
 * lost with its host, and must not be reported as failed, nor as done if it was the work in the
 * background that was killed. */
static bool may_have_died_with_job(struct task_pool *pool, const struct task_attempt *a)
{
    int sig = spawn_shell_status(a->life.status) - EXIT_SIGNAL_BASE; /* also a shell's child's */
    bool lingered = a->life.reaped && task_pool_now(pool) - a->life.reaped_at >= LINGERED_MS;

    return a->life.course == TASK_LEFT_ALONE &&
           (sig == SIGKILL || sig == SIGTERM ||
            (lingered && pool->orphans_killed != a->orphans_killed));
}

/* What a result's post-mortem borrows. */
struct failure_notes {
    qt_post_mortem post_mortem;
    char last_words[QT_LAST_WORDS_MAX + 1];
    qt_report wire;
    struct report cause;
};

/* The caller frees it, after the result has been put. */
static qt_post_mortem *examine(struct task_thread *thread)
{
    const struct task_attempt *a = &thread->attempt;
    struct failure_notes *n = xcalloc(1, sizeof *n);
    struct task_pool *pool = thread->pool;
    struct buf text = {0};

    REPORT_SET(n->last_words, "%s", task_process_last_words(&a->process));
    n->post_mortem.last_words = n->last_words;
    if (a->was_too_large)
        child_report_over_limit(&n->cause, pool->host, a->memory.peak, a->memory.limit);
    else if (a->life.killed ||
             !child_report_kill(&n->cause, pool->host, &a->end, &pool->oom, pool->cpu_limit_names))
        return &n->post_mortem;
    n->wire = wire_from_report(&n->cause);
    n->post_mortem.cause = &n->wire;
    report_format_line(&n->cause, &text);
    put_printed(pool, a->task->run.id, STDERR_FILENO, text.data, text.len);
    buf_free(&text);
    return &n->post_mortem;
}

static bool has_files(const struct task_process *p)
{
    return p->files[0].path || p->files[1].path;
}

/* Called without the lock, and returns with it. Returns false with FAULT if it did not start. */
static bool run_to_the_end(struct task_thread *thread, qt_result *result, struct report *fault)
{
    struct task_attempt *a = &thread->attempt;
    struct task_process *p = &a->process;
    struct task_pool *pool = thread->pool;
    uint64_t began_us = clock_us();
    bool started = task_process_run(p, fault);

    if (!started || !pool->brief->durable)
        task_process_close_files(p);
    wait_for_the_rest(thread);

    int status = a->was_too_large ? W_EXITCODE(0, SIGKILL) : task_life_status(&a->life);
    result->run_us = clock_us() - began_us;
    result->ending = attempt_ending(a);
    result->status = p->failure ? p->failure : (unsigned)spawn_shell_status(status);
    result->signal = p->failure ? 0 : (unsigned)spawn_signal(status);
    result->cpu_us = a->end.cpu_us;
    result->max_rss_bytes = MAX(a->end.max_rss_bytes, a->memory.peak);
    if (started && !thread->abandoned && (result->status || result->ending == QT_BY_TIMEOUT))
        result->post_mortem = examine(thread);
    if (may_have_died_with_job(pool, a)) {
        pthread_mutex_unlock(&pool->lock);
        usleep(JOB_KILL_MS * 1000);
        pthread_mutex_lock(&pool->lock);
    }
    return started;
}

void task_pool_synced(void *arg, struct unsynced *u, const struct error *err)
{
    struct task_pool *pool = arg;
    char *text = err ? xasprintf("qtether: %s\n", err->text) : NULL;

    pthread_mutex_lock(&pool->lock);
    if (text)
        put_printed(pool, u->result.id, STDERR_FILENO, text, strlen(text));
    if (text && !u->result.status)
        u->result.status = EXIT_QTETHER;
    pool->syncing--;
    task_pool_put_result(pool, &((struct queued_task *)u->task)->run, &u->result);
    pthread_mutex_unlock(&pool->lock);
    queued_task_free(u->task);
    free(u->result.post_mortem);
    free(u);
    free(text);
}

static void hand_to_syncer(struct task_pool *pool, const struct task_process *p,
                           const qt_result *result, struct queued_task *q)
{
    struct unsynced *u = xcalloc(1, sizeof *u);

    *u = (struct unsynced){.files = {p->files[0], p->files[1]}, .result = *result, .task = q};
    pool->syncing++;
    pthread_mutex_unlock(&pool->lock);
    syncer_add(pool->syncer, u);
    pthread_mutex_lock(&pool->lock);
}

/* Called and returns with the lock held. */
static void run_task(struct task_thread *thread, struct queued_task *q)
{
    static const struct task_process_ops ops = {on_printed, on_held, on_opened, on_exited};
    struct task_attempt *a = &thread->attempt;
    struct task_pool *pool = thread->pool;
    qt_result result = {.id = q->run.id, .began_ms = clock_calendar_ms()};
    uint64_t timeout_ms = q->run.timeout_ms ? q->run.timeout_ms : pool->brief->timeout_ms;
    struct report fault;

    *a = (struct task_attempt){.task = q,
                               .process = {.run = &q->run,
                                           .brief = pool->brief,
                                           .shell = &pool->shell,
                                           .host = pool->host,
                                           .cores = &pool->cores,
                                           .slot = task_pool_enter(pool, &q->run),
                                           .has_chosen_threads = pool->has_chosen_threads,
                                           .timeout_ms = timeout_ms,
                                           .mark = lineage_new_inner_mark(),
                                           .ops = &ops,
                                           .arg = thread},
                               .life = {.ops = &task_monitor_life_ops,
                                        .arg = thread,
                                        .timeout_ms = timeout_ms,
                                        .outwaits_stuck = true},
                               .began = task_pool_now(pool),
                               .began_ms = result.began_ms,
                               .orphans_killed = pool->orphans_killed,
                               .has_work = true,
                               .memory.limit = task_memory_limit(&q->run)};
    task_life_begin(&a->life, a->began);
    task_memory_notice(pool, &q->run);
    pthread_mutex_unlock(&pool->lock);

    bool started = run_to_the_end(thread, &result, &fault);
    if (thread->abandoned) {
        free(result.post_mortem);
        return;
    }
    task_pool_leave(pool, &q->run, a->process.slot);
    a->task = NULL;
    if (has_files(&a->process)) {
        hand_to_syncer(pool, &a->process, &result, q);
        return;
    }
    if (started) {
        task_pool_put_result(pool, &q->run, &result);
    } else {
        qt_report wire = wire_from_report(&fault);

        task_pool_put(
            pool, (qt_farm_content){QT_RETURNED, {.returned = {q->run.id, .fault = &wire}}}, true);
        task_pool_return_queued(pool, NULL);
    }
    free(result.post_mortem);
    queued_task_free(q);
}

void *task_thread_serve(void *arg)
{
    struct task_thread *thread = arg;
    struct task_pool *pool = thread->pool;

    thread->id = (pid_t)syscall(SYS_gettid);
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing && !thread->abandoned) {
        struct queued_task *q = task_pool_dequeue(pool);

        if (q)
            run_task(thread, q);
        else
            pthread_cond_wait(&pool->work, &pool->lock);
    }

    bool abandoned = thread->abandoned;
    pthread_mutex_unlock(&pool->lock);
    if (abandoned) {
        task_process_close_files(&thread->attempt.process);
        queued_task_free(thread->attempt.task);
        pthread_detach(pthread_self());
        free(thread);
    }
    return NULL;
}
