/* What the worker's main thread does about the tasks that run. */
#include <signal.h>
#include <stdlib.h>

#include "farm/worker/lane.h"
#include "lib/util/clock.h"
#include "lib/util/proc_usage.h"

enum {
    GRACE_MS = 3000,
    LONG_WAIT_MS = 10000,
    UNKILLABLE_LOOK_MS = 2000,
};

/* One look at all lanes. */
struct round {
    struct lanes *lanes;
    uint64_t now;
    struct proc_table *table;
};

static struct proc_table *processes(struct round *r)
{
    r->table = r->table ? r->table : proc_table_take();
    return r->table;
}

void overseer_end(struct attempt *a, qt_ending why, uint64_t now)
{
    if (a->ending != QT_BY_ITSELF || a->over)
        return;
    a->ending = why;
    a->kill_at = now + GRACE_MS;
}

/* A lane that has no process yet is signalled at the next tick. */
static void sweep(struct round *r, struct attempt *a)
{
    struct lineage lineage = attempt_lineage(a);

    if (r->now >= a->kill_at) /* a table can be short, as when descriptors are */
        lineage_signal_group(&lineage, SIGKILL);
    if (!lineage.pid || a->process.swept || r->now < a->look_at)
        return;
    if (a->asked) {
        a->process.swept =
            !descendants_signal(processes(r), &lineage, r->now >= a->kill_at ? SIGKILL : 0);
    } else {
        descendants_signal(processes(r), &lineage, SIGTERM);
        descendants_signal(processes(r), &lineage, SIGCONT);
        a->asked = true;
    }
    a->look_at = r->now + (r->now >= a->kill_at + GRACE_MS ? UNKILLABLE_LOOK_MS : 0);
}

/* No signal frees one of our threads from a file system that hangs, so another takes its place. */
static void abandon_if_stuck(struct round *r, struct lane *lane)
{
    const struct attempt *a = &lane->attempt;
    struct lanes *l = r->lanes;

    if (!a->process.on_file || r->now < a->kill_at || (a->process.pid && !a->process.swept))
        return;
    LIST_REMOVE(lane, entry);
    lane->abandoned = true;
    lane->attempt.process.cancelled = true;
    l->abandoned++;
    l->threads--;
    l->running--;
    lanes_put_result(l, &(qt_result){a->task->run.id, a->ending, EXIT_SIGNAL_BASE + SIGKILL,
                                     SIGKILL, a->began_ms, (r->now - a->began) * 1000});
    lanes_return_queued(l, NULL);
}

static void tell_wait(struct round *r, struct attempt *a)
{
    struct lineage lineage = attempt_lineage(a);
    const ino_t pipes[] = {a->process.pipes[0], a->process.pipes[1]};
    struct buf names = {0};
    bool for_output = proc_table_name_writers(processes(r), pipes, COUNT_OF(pipes), &names);

    if (for_output || orphans_name(processes(r), &lineage, &names))
        lanes_put(r->lanes,
                  (qt_errand){QT_LINGERING,
                              {.lingering = {a->task->run.id, for_output, buf_str(&names)}}},
                  true);
    a->told = true;
    buf_free(&names);
}

static void tend(struct round *r, struct lane *lane, uint64_t long_wait_ms)
{
    uint64_t timeout = r->lanes->brief->timeout_ms;
    struct attempt *a = &lane->attempt;

    if (a->process.exited)
        a->exited_at = MIN(a->exited_at, r->now);
    if (timeout && !a->held && r->now >= a->began + a->held_ms + timeout)
        overseer_end(a, QT_BY_TIMEOUT, r->now);
    if (a->ending != QT_BY_ITSELF) {
        sweep(r, a);
        abandon_if_stuck(r, lane);
    } else if (!a->told && !a->held && a->exited_at != NEVER &&
               r->now - a->exited_at >= long_wait_ms) {
        tell_wait(r, a);
    }
}

void overseer_tend(struct lanes *l, bool asked)
{
    struct round r = {l, lanes_now(l), NULL};

    for (struct lane *lane = LIST_FIRST(&l->lanes), *next; lane; lane = next) {
        next = LIST_NEXT(lane, entry);
        if (lane->attempt.task && !lane->attempt.over)
            tend(&r, lane, asked ? LANES_TICK_MS : LONG_WAIT_MS);
    }
    proc_table_free(r.table);
}

void lanes_describe(struct lanes *l)
{
    struct proc_usage proc_usage = {.families = xcalloc(l->count + 1, sizeof *proc_usage.families)};
    qt_doing *doings = xcalloc(l->count + 1, sizeof *doings);
    pid_t *threads = xcalloc(l->count + 1, sizeof *threads);
    const struct lane *lane;

    pthread_mutex_lock(&l->lock);
    overseer_tend(l, true);
    LIST_FOREACH (lane, &l->lanes, entry) {
        const struct attempt *a = &lane->attempt;

        if (a->task) {
            doings[proc_usage.count] =
                (qt_doing){a->task->run.id, lanes_now(l) - a->began, 0, NULL};
            threads[proc_usage.count] = a->process.on_file ? lane->thread_id : 0;
            proc_usage.families[proc_usage.count++].pid = a->process.pid;
        }
    }
    if (l->syncer &&
        (doings[proc_usage.count].id = syncer_task(l->syncer, &threads[proc_usage.count])))
        proc_usage.count++;
    for (const struct queued *q = STAILQ_FIRST(&l->queue); q && proc_usage.count < l->count;
         q = STAILQ_NEXT(q, entry)) /* a free lane is about to take it */
        doings[proc_usage.count++].id = q->run.id;
    pthread_mutex_unlock(&l->lock);
    proc_usage_take(&proc_usage);
    for (size_t i = 0; i < proc_usage.count; i++) {
        if (threads[i])
            proc_usage_add_thread(&proc_usage.families[i], threads[i]);
        doings[i].stopped = proc_usage.families[i].activity == ACTIVITY_STOPPED;
        doings[i].waits_for = proc_usage.families[i].waits_for;
    }
    lanes_say(l, (qt_errand){QT_DOINGS, {.doings = {(u_int)proc_usage.count, doings}}});
    free(proc_usage.families);
    free(doings);
    free(threads);
}
