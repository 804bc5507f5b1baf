#include "farm/worker/task_pool.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "farm/worker/task_thread.h"
#include "farm/worker/task_variables.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "plugin/scheduler.h"

enum {
    QUEUED_MAX_MS = 600, /* a task that has not started by then may be wanted by an idle host */
    GAP_MS = 2000,       /* between two ticks: we were suspended, and so were the tasks */
    FAILURES_MAX =
        5, /* in a row; the host may be broken, and must not spoil all that it was sent */
    BATCH_BYTES = 32 * 1024,
    STACK = 256 * 1024,
};

uint64_t task_pool_now(struct task_pool *pool)
{
    uint64_t real = pool->clock();

    if (real - pool->read_at > GAP_MS)
        pool->skipped += real - pool->read_at - TASK_POOL_TICK_MS;
    pool->read_at = real;
    return real - pool->skipped;
}

static void flush(struct task_pool *pool)
{
    ssize_t n =
        pool->out.len && !pool->discards ? write(STDOUT_FILENO, pool->out.data, pool->out.len) : 0;
    bool was_blocked = pool->blocked;

    pool->discards |= n < 0 && errno != EAGAIN;
    buf_drop(&pool->out, pool->discards ? pool->out.len : (size_t)MAX(n, 0));
    pool->due = NEVER;
    pool->blocked = pool->out.len > 0;
    if (pool->blocked && !was_blocked)
        eventfd_write(pool->wake_fd, 1);
    if (was_blocked)
        pthread_cond_broadcast(&pool->room);
}

void task_pool_put(struct task_pool *pool, qt_farm_content content, bool urgent)
{
    wire_put_farm_msg(&pool->out, &(qt_farm_msg){.content = content});
    pool->due = MIN(pool->due, task_pool_now(pool) + TASK_POOL_TICK_MS);
    if (!pool->blocked && (urgent || pool->out.len >= BATCH_BYTES))
        flush(pool);
}

void queued_task_free(struct queued_task *q)
{
    wire_free_farm_msg(&(qt_farm_msg){.content = {QT_RUN, {.run = q->run}}});
    free(q);
}

static struct queued_task *take_out(struct task_queue *queue, struct queued_task *q)
{
    STAILQ_REMOVE(&queue->tasks, q, queued_task, entry);
    queue->count--;
    return q;
}

static unsigned free_turns(const struct task_pool *pool)
{
    return pool->count - (pool->running - pool->running_placed);
}

struct queued_task *task_pool_dequeue(struct task_pool *pool)
{
    struct task_queue *from =
        pool->placed.count || !free_turns(pool) ? &pool->placed : &pool->queue;

    return from->count ? take_out(from, STAILQ_FIRST(&from->tasks)) : NULL;
}

unsigned task_pool_enter(struct task_pool *pool, const qt_run *run)
{
    if (pool->running++ == pool->slots.len)
        buf_add(&pool->slots, "", 1);
    pool->running_placed += run->placement != NULL;

    char *slot = rawmemchr(pool->slots.data, 0);
    *slot = 1;
    return (unsigned)(slot - pool->slots.data);
}

void task_pool_leave(struct task_pool *pool, const qt_run *run, unsigned slot)
{
    pool->running--;
    pool->running_placed -= run->placement != NULL;
    pool->slots.data[slot] = 0;
}

static void return_task(struct task_pool *pool, struct queued_task *q, qt_report *fault,
                        bool urgent)
{
    task_pool_put(pool, (qt_farm_content){QT_RETURNED, {.returned = {q->run.id, .fault = fault}}},
                  urgent);
    queued_task_free(q);
}

static void return_all(struct task_pool *pool, struct task_queue *queue, const struct report *fault)
{
    qt_report wire = fault ? wire_from_report(fault) : (qt_report){0};

    while (queue->count) {
        struct queued_task *q = take_out(queue, STAILQ_FIRST(&queue->tasks));

        return_task(pool, q, fault ? &wire : NULL, !queue->count);
    }
}

void task_pool_return_queued(struct task_pool *pool, const struct report *fault)
{
    return_all(pool, &pool->queue, fault);
}

void task_pool_put_result(struct task_pool *pool, const qt_run *run, const qt_result *result)
{
    bool refill = pool->queue.count <= pool->low_water;

    pool->low_water = refill ? 0 : pool->low_water;
    pool->failures = result->status ? pool->failures + 1 : 0;
    task_pool_put(pool, (qt_farm_content){QT_RESULT, {.result = *result}},
                  refill || result->status || result->ending || run->placement);
    if (pool->failures >= FAILURES_MAX && pool->queue.count > pool->count)
        task_pool_return_queued(pool, NULL);
}

void task_pool_reap_orphans(struct task_pool *pool)
{
    struct spawn_end end;

    while (spawn_reap(-1, WNOHANG | __WNOTHREAD, &end) > 0)
        pool->orphans_killed +=
            spawn_signal(end.status) == SIGKILL || spawn_signal(end.status) == SIGTERM;
}

static int add_thread(struct task_pool *pool)
{
    struct task_thread *thread = xcalloc(1, sizeof *thread);
    pthread_attr_t attr;

    thread->pool = pool;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, STACK);

    int errnum = pthread_create(&thread->handle, &attr, task_thread_serve, thread);
    pthread_attr_destroy(&attr);
    if (errnum) {
        free(thread);
        return errnum;
    }
    LIST_INSERT_HEAD(&pool->threads, thread, entry);
    pool->thread_count++;
    return 0;
}

static void add_threads(struct task_pool *pool, const qt_run *run)
{
    bool needs_syncer = pool->brief->durable && (*run->output || *run->error) && !pool->syncer;
    int errnum = needs_syncer && !(pool->syncer = syncer_new(task_pool_synced, pool)) ? errno : 0;
    unsigned wanted = pool->running + pool->placed.count + MIN(free_turns(pool), pool->queue.count);
    struct report fault;

    if (!errnum)
        errnum = task_memory_prepare(pool, run);
    if (!errnum && pool->thread_count < wanted)
        errnum = add_thread(pool);
    if (!errnum)
        return;
    report_init(&fault, CAUSE_LIMIT_REACHED, pool->host, "cannot start a thread: %s",
                strerror(errnum));
    REPORT_SET(fault.check, "ulimit -u and -v, and pids.max of the job's cgroup");
    return_all(pool, &pool->placed, &fault);
    task_pool_return_queued(pool, &fault);
}

void task_pool_add(struct task_pool *pool, qt_run *run)
{
    struct task_queue *queue = run->placement ? &pool->placed : &pool->queue;
    struct queued_task *q = xcalloc(1, sizeof *q);

    q->run = *run;
    *run = (qt_run){0};
    pthread_mutex_lock(&pool->lock);
    q->since = task_pool_now(pool);
    STAILQ_INSERT_TAIL(&queue->tasks, q, entry);
    queue->count++;
    pool->low_water = pool->queue.count / 2;
    add_threads(pool, &q->run);
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void task_pool_recall(struct task_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    task_pool_return_queued(pool, NULL);
    pthread_mutex_unlock(&pool->lock);
}

void task_pool_stop(struct task_pool *pool, bool discards)
{
    pthread_mutex_lock(&pool->lock);
    flush(pool);
    pool->discards |= discards;
    return_all(pool, &pool->placed, NULL);
    task_pool_return_queued(pool, NULL);
    for (struct task_thread *thread = LIST_FIRST(&pool->threads); thread;
         thread = LIST_NEXT(thread, entry))
        if (thread->attempt.task)
            task_life_end(&thread->attempt.life, SIGTERM, task_pool_now(pool));
    task_monitor_tend(pool, false);
    flush(pool);
    pthread_mutex_unlock(&pool->lock);
}

static void return_if_queued(struct task_pool *pool, struct task_queue *queue, uint64_t id)
{
    struct queued_task *q = STAILQ_FIRST(&queue->tasks);

    while (q && q->run.id != id)
        q = STAILQ_NEXT(q, entry);
    if (q)
        return_task(pool, take_out(queue, q), NULL, true);
}

void task_pool_cancel(struct task_pool *pool, uint64_t id)
{
    struct task_thread *thread;

    pthread_mutex_lock(&pool->lock);
    return_if_queued(pool, &pool->placed, id);
    return_if_queued(pool, &pool->queue, id);
    LIST_FOREACH (thread, &pool->threads, entry)
        if (thread->attempt.task && thread->attempt.task->run.id == id)
            task_life_end(&thread->attempt.life, SIGTERM, task_pool_now(pool));
    pthread_mutex_unlock(&pool->lock);
}

void task_pool_send(struct task_pool *pool, qt_farm_content content)
{
    pthread_mutex_lock(&pool->lock);
    task_pool_put(pool, content, true);
    pthread_mutex_unlock(&pool->lock);
}

struct task_pool_needs task_pool_tend(struct task_pool *pool)
{
    eventfd_t ignored;

    eventfd_read(pool->wake_fd, &ignored);
    pthread_mutex_lock(&pool->lock);
    task_pool_reap_orphans(pool);
    task_monitor_tend(pool, false);

    uint64_t now = task_pool_now(pool);
    if (pool->queue.count && !free_turns(pool) &&
        now >= STAILQ_FIRST(&pool->queue.tasks)->since + QUEUED_MAX_MS)
        task_pool_return_queued(pool, NULL);
    if (pool->blocked || now >= pool->due)
        flush(pool);

    bool has_tasks = pool->running || pool->syncing || pool->queue.count || pool->placed.count;
    struct task_pool_needs needs = {has_tasks || pool->out.len, pool->blocked, pool->wake_fd};
    pthread_mutex_unlock(&pool->lock);
    return needs;
}

struct task_pool *task_pool_new(const struct worker_host *host, const qt_brief *brief,
                                uint64_t (*clock)(void))
{
    struct task_pool *pool = xcalloc(1, sizeof *pool);
    struct job job;

    job_of_scheduler(&job);
    setenv("PWD", brief->cwd, 1);
    task_variables_clear_ours();
    *pool = (struct task_pool){
        .brief = brief,
        .host = host->name,
        .cpu_limit_names = scheduler_detect(job.scheduler)->cpu_limit_names,
        .shell = task_command_shell(brief->shell),
        .has_chosen_threads = host->has_chosen_threads,
        .cores = {.slots = host->slots_to_bind, .lock = PTHREAD_MUTEX_INITIALIZER},
        .clock = clock,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .count = host->count,
        .due = NEVER,
        .read_at = clock(),
    };
    STAILQ_INIT(&pool->queue.tasks);
    STAILQ_INIT(&pool->placed.tasks);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    io_set_nonblocking(STDOUT_FILENO);
    return pool;
}

void task_pool_free(struct task_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    if (!task_memory_finish(pool)) /* first, since it reads the threads' list */
        _exit(0);
    for (struct task_thread *thread = LIST_FIRST(&pool->threads), *next; thread; thread = next) {
        next = LIST_NEXT(thread, entry);
        pthread_join(thread->handle, NULL);
        free(thread);
    }
    syncer_free(pool->syncer);
    if (pool->abandoned) /* such a thread may yet wake */
        _exit(0);
    io_close(&pool->wake_fd);
    buf_free(&pool->out);
    buf_free(&pool->slots);
    free(pool->cores.map.units);
    free(pool);
}
