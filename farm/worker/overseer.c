/* What the worker's main thread does about the tasks that run. */
#include <signal.h>
#include <stdlib.h>

#include "farm/worker/lane.h"
#include "lib/util/clock.h"
#include "lib/util/proc_usage.h"

static struct proc_table *processes(struct lanes *l)
{
    l->processes = l->processes ? l->processes : proc_table_take();
    return l->processes;
}

static bool signal_all(void *arg, int sig)
{
    struct lane *lane = arg;
    struct lineage lineage = attempt_lineage(&lane->attempt);

    return descendants_signal(processes(lane->all), &lineage, sig) > 0;
}

static void stop_output(void *arg)
{
    ((struct lane *)arg)->attempt.process.given_up = true;
}

/* The lane's thread reads as fast as it may, so an open pipe is taken to have a writer. */
static bool has_writer(void *arg)
{
    const struct process *p = &((struct lane *)arg)->attempt.process;

    return p->pipes[0] || p->pipes[1];
}

static bool has_work(void *arg)
{
    return ((struct lane *)arg)->attempt.has_work;
}

static void tell_wait(void *arg, enum task_wait what, bool is_long)
{
    struct lane *lane = arg;
    struct lane_task *a = &lane->attempt;
    struct lineage lineage = attempt_lineage(a);
    const ino_t pipes[] = {a->process.pipes[0], a->process.pipes[1]};
    struct buf names = {0};

    if (!is_long || a->told)
        return;
    a->told = true;

    struct proc_table *table = processes(lane->all);
    bool for_output = what == TASK_WAITS_FOR_WRITER &&
                      proc_table_name_writers(table, pipes, COUNT_OF(pipes), &names);
    if (for_output || descendants_name_work(table, &lineage, &names))
        lanes_put(lane->all,
                  (qt_errand){QT_LINGERING,
                              {.lingering = {a->task->run.id, for_output, buf_str(&names)}}},
                  true);
    buf_free(&names);
}

const struct task_life_ops overseer_life_ops = {signal_all, stop_output, has_writer, has_work,
                                                tell_wait};

/* No signal frees one of our threads from a file system that hangs, so another takes its place. */
static void abandon_if_stuck(struct lane *lane, uint64_t now)
{
    struct lane_task *a = &lane->attempt;
    struct lanes *l = lane->all;

    if (!a->process.on_file || now < a->life.kill_at || !a->life.none_left)
        return;
    LIST_REMOVE(lane, entry);
    lane->abandoned = true;
    a->process.given_up = true;
    l->abandoned++;
    l->threads--;
    l->running--;
    lanes_put_result(l, &(qt_result){a->task->run.id, attempt_ending(a), EXIT_SIGNAL_BASE + SIGKILL,
                                     SIGKILL, a->began_ms, (now - a->began) * 1000});
    lanes_return_queued(l, NULL);
}

static void tend(struct lane *lane, uint64_t now, bool asked)
{
    struct task_life *life = &lane->attempt.life;

    if (lane->attempt.process.ids.pid)
        task_life_started(life);
    task_life_tick(life, now);
    if (life->course != TASK_LEFT_ALONE)
        abandon_if_stuck(lane, now);
    else if (asked && life->reaped && life->held_since == NEVER &&
             now - life->reaped_at >= LANES_TICK_MS)
        tell_wait(lane, task_life_wait(life), true);
}

void overseer_tend(struct lanes *l, bool asked)
{
    uint64_t now = lanes_now(l);

    oom_watch_sample(&l->oom, now);
    for (struct lane *lane = LIST_FIRST(&l->lanes), *next; lane; lane = next) {
        next = LIST_NEXT(lane, entry);
        if (lane->attempt.task && !lane->attempt.life.over)
            tend(lane, now, asked);
    }
    proc_table_free(l->processes);
    l->processes = NULL;
}

void lanes_describe(struct lanes *l)
{
    struct proc_usage usage = {.families = xcalloc(l->count + 1, sizeof *usage.families)};
    qt_doing *doings = xcalloc(l->count + 1, sizeof *doings);
    pid_t *threads = xcalloc(l->count + 1, sizeof *threads);
    const struct lane *lane;

    pthread_mutex_lock(&l->lock);
    overseer_tend(l, true);
    LIST_FOREACH (lane, &l->lanes, entry) {
        const struct lane_task *a = &lane->attempt;

        if (a->task) {
            doings[usage.count] = (qt_doing){a->task->run.id, lanes_now(l) - a->began, 0, NULL};
            threads[usage.count] = a->process.on_file ? lane->thread_id : 0;
            usage.families[usage.count++].pid = a->process.ids.pid;
        }
    }
    if (l->syncer && (doings[usage.count].id = syncer_task(l->syncer, &threads[usage.count])))
        usage.count++;
    for (const struct queued *q = STAILQ_FIRST(&l->queue); q && usage.count < l->count;
         q = STAILQ_NEXT(q, entry)) /* a free lane is about to take it */
        doings[usage.count++].id = q->run.id;
    pthread_mutex_unlock(&l->lock);
    proc_usage_take(&usage);
    for (size_t i = 0; i < usage.count; i++) {
        if (threads[i])
            proc_usage_add_thread(&usage.families[i], threads[i]);
        doings[i].stopped = usage.families[i].activity == ACTIVITY_STOPPED;
        doings[i].waits_for = usage.families[i].waits_for;
    }
    lanes_say(l, (qt_errand){QT_DOINGS, {.doings = {(u_int)usage.count, doings}}});
    free(usage.families);
    free(doings);
    free(threads);
}
