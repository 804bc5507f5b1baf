/* What the worker's main thread does about the tasks that run. */
#include <signal.h>
#include <stdlib.h>

#include "farm/worker/task_thread.h"
#include "lib/util/clock.h"
#include "lib/util/proc_usage.h"

static struct proc_table *processes(struct task_pool *pool)
{
    pool->processes = pool->processes ? pool->processes : proc_table_take();
    return pool->processes;
}

static bool signal_all(void *arg, int sig)
{
    struct task_thread *thread = arg;
    struct lineage lineage = attempt_lineage(&thread->attempt);

    return descendants_signal(processes(thread->pool), &lineage, sig) > 0;
}

static void stop_output(void *arg)
{
    ((struct task_thread *)arg)->attempt.process.given_up = true;
}

/* The task's thread reads as fast as it may, so an open pipe is taken to have a writer. */
static bool has_writer(void *arg)
{
    const struct task_process *p = &((struct task_thread *)arg)->attempt.process;

    return p->pipes[0] || p->pipes[1];
}

static bool has_work(void *arg)
{
    return ((struct task_thread *)arg)->attempt.has_work;
}

static void tell_wait(void *arg, enum task_wait what, bool is_long)
{
    struct task_thread *thread = arg;
    struct task_attempt *a = &thread->attempt;
    struct lineage lineage = attempt_lineage(a);
    const ino_t pipes[] = {a->process.pipes[0], a->process.pipes[1]};
    struct buf names = {0};

    if (!is_long || a->told)
        return;
    a->told = true;

    struct proc_table *table = processes(thread->pool);
    bool for_output = what == TASK_WAITS_FOR_WRITER &&
                      proc_table_name_writers(table, pipes, COUNT_OF(pipes), &names);
    if (for_output || descendants_name_work(table, &lineage, &names))
        task_pool_put(
            thread->pool,
            (qt_farm_content){QT_LINGERING,
                              {.lingering = {a->task->run.id, for_output, buf_str(&names)}}},
            true);
    buf_free(&names);
}

const struct task_life_ops task_monitor_life_ops = {signal_all, stop_output, has_writer, has_work,
                                                    tell_wait};

/* No signal frees one of our threads from a file system that hangs, so another takes its place. */
static void abandon_if_stuck(struct task_thread *thread, uint64_t now)
{
    struct task_attempt *a = &thread->attempt;
    struct task_pool *pool = thread->pool;

    if (!a->process.on_file || now < a->life.kill_at || !a->life.none_left)
        return;
    LIST_REMOVE(thread, entry);
    thread->abandoned = true;
    a->process.given_up = true;
    pool->abandoned++;
    pool->thread_count--;
    task_pool_leave(pool, &a->task->run, a->process.slot);
    task_pool_put_result(pool, &a->task->run,
                         &(qt_result){a->task->run.id, attempt_ending(a),
                                      EXIT_SIGNAL_BASE + SIGKILL, SIGKILL, a->began_ms,
                                      .run_us = (now - a->began) * 1000});
    task_pool_return_queued(pool, NULL);
}

static void tend(struct task_thread *thread, uint64_t now, bool asked)
{
    struct task_attempt *a = &thread->attempt;
    struct task_life *life = &a->life;

    if (a->process.ids.pid)
        task_life_started(life);
    if (memory_limit_is_passed(&a->memory))
        a->was_too_large |= task_life_kill(life, now);
    task_life_tick(life, now);
    if (life->course != TASK_LEFT_ALONE)
        abandon_if_stuck(thread, now);
    else if (asked && life->reaped && life->held_since == NEVER &&
             now - life->reaped_at >= TASK_POOL_TICK_MS)
        tell_wait(thread, task_life_wait(life), true);
}

void task_monitor_tend(struct task_pool *pool, bool asked)
{
    uint64_t now = task_pool_now(pool);

    oom_watch_sample(&pool->oom, now);
    for (struct task_thread *thread = LIST_FIRST(&pool->threads), *next; thread; thread = next) {
        next = LIST_NEXT(thread, entry);
        if (thread->attempt.task && !thread->attempt.life.over)
            tend(thread, now, asked);
    }
    proc_table_free(pool->processes);
    pool->processes = NULL;
}

void task_pool_describe(struct task_pool *pool)
{
    size_t room = pool->thread_count + 1; /* only this thread changes it */
    struct proc_usage usage = {.tasks = xcalloc(room, sizeof *usage.tasks)};
    qt_doing *doings = xcalloc(room, sizeof *doings);
    pid_t *threads = xcalloc(room, sizeof *threads);
    const struct task_thread *thread;

    pthread_mutex_lock(&pool->lock);
    task_monitor_tend(pool, true);
    LIST_FOREACH (thread, &pool->threads, entry) {
        const struct task_attempt *a = &thread->attempt;

        if (a->task) {
            doings[usage.count] =
                (qt_doing){a->task->run.id, task_pool_now(pool) - a->began, 0, NULL};
            threads[usage.count] = a->process.on_file ? thread->id : 0;
            usage.tasks[usage.count++].pid = a->process.ids.pid;
        }
    }
    if (pool->syncer && (doings[usage.count].id = syncer_task(pool->syncer, &threads[usage.count])))
        usage.count++;
    for (const struct queued_task *q = STAILQ_FIRST(&pool->placed.tasks); q && usage.count < room;
         q = STAILQ_NEXT(q, entry))
        doings[usage.count++].id = q->run.id;
    for (const struct queued_task *q = STAILQ_FIRST(&pool->queue.tasks);
         q && usage.count < MIN(pool->count, room);
         q = STAILQ_NEXT(q, entry)) /* a free thread is about to take it */
        doings[usage.count++].id = q->run.id;
    pthread_mutex_unlock(&pool->lock);
    proc_usage_take(&usage);
    for (size_t i = 0; i < usage.count; i++) {
        if (threads[i])
            proc_usage_add_thread(&usage.tasks[i], threads[i]);
        doings[i].stopped = usage.tasks[i].activity == ACTIVITY_STOPPED;
        doings[i].waits_for = usage.tasks[i].waits_for;
    }
    task_pool_send(pool, (qt_farm_content){QT_DOINGS, {.doings = {(u_int)usage.count, doings}}});
    free(usage.tasks);
    free(doings);
    free(threads);
}
