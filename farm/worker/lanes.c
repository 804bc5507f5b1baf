#include "farm/worker/lanes.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "farm/worker/lane.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"

enum {
    LEASE_MS = 600, /* a task that has not started by then may be wanted by an idle host */
    GAP_MS = 2000,  /* between two ticks: we were suspended, and so were the tasks */
    FAILURES_MAX =
        5, /* in a row; the host may be broken, and must not spoil all that it was sent */
    BATCH_BYTES = 32 * 1024,
    STACK = 256 * 1024,
};

uint64_t lanes_now(struct lanes *l)
{
    uint64_t real = l->clock();

    if (real - l->read_at > GAP_MS)
        l->skipped += real - l->read_at - LANES_TICK_MS;
    l->read_at = real;
    return real - l->skipped;
}

static void flush(struct lanes *l)
{
    ssize_t n = l->out.len && !l->unheard ? write(STDOUT_FILENO, l->out.data, l->out.len) : 0;
    bool was_blocked = l->blocked;

    l->unheard |= n < 0 && errno != EAGAIN;
    buf_drop(&l->out, l->unheard ? l->out.len : (size_t)MAX(n, 0));
    l->due = NEVER;
    l->blocked = l->out.len > 0;
    if (l->blocked && !was_blocked)
        eventfd_write(l->wake_fd, 1);
    if (was_blocked)
        pthread_cond_broadcast(&l->room);
}

void lanes_put(struct lanes *l, qt_errand errand, bool urgent)
{
    wire_put_farm_msg(&l->out, &(qt_farm_msg){.errand = errand});
    l->due = MIN(l->due, lanes_now(l) + LANES_TICK_MS);
    if (!l->blocked && (urgent || l->out.len >= BATCH_BYTES))
        flush(l);
}

void queued_free(struct queued *q)
{
    wire_free_farm_msg(&(qt_farm_msg){.errand = {QT_RUN, {.run = q->run}}});
    free(q);
}

struct queued *lanes_dequeue(struct lanes *l)
{
    struct queued *q = STAILQ_FIRST(&l->queue);

    STAILQ_REMOVE_HEAD(&l->queue, entry);
    l->queued--;
    return q;
}

void lanes_return_queued(struct lanes *l, const struct report *fault)
{
    qt_report wire = fault ? wire_from_report(fault) : (qt_report){0};

    while (l->queued) {
        struct queued *q = lanes_dequeue(l);

        lanes_put(l, (qt_errand){QT_RETURNED, {.returned = {q->run.id, fault ? &wire : NULL}}},
                  !l->queued);
        queued_free(q);
    }
}

void lanes_put_result(struct lanes *l, const qt_result *result)
{
    bool refill = l->queued <= l->low_water;

    l->low_water = refill ? 0 : l->low_water;
    l->failures = result->status ? l->failures + 1 : 0;
    lanes_put(l, (qt_errand){QT_RESULT, {.result = *result}}, refill || result->status);
    if (l->failures >= FAILURES_MAX && l->queued > l->count)
        lanes_return_queued(l, NULL);
}

void lanes_reap_orphans(struct lanes *l)
{
    struct spawn_end end;

    while (spawn_reap(-1, WNOHANG | __WNOTHREAD, &end) > 0)
        l->orphans_killed +=
            spawn_signal(end.status) == SIGKILL || spawn_signal(end.status) == SIGTERM;
}

static int add_thread(struct lanes *l)
{
    struct lane *lane = xcalloc(1, sizeof *lane);
    pthread_attr_t attr;

    lane->all = l;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, STACK);

    int errnum = pthread_create(&lane->thread, &attr, lane_serve, lane);
    pthread_attr_destroy(&attr);
    if (errnum) {
        free(lane);
        return errnum;
    }
    LIST_INSERT_HEAD(&l->lanes, lane, entry);
    l->threads++;
    return 0;
}

static void add_threads(struct lanes *l, const qt_run *run)
{
    bool needs_syncer = l->brief->durable && (*run->output || *run->error) && !l->syncer;
    int errnum = needs_syncer && !(l->syncer = syncer_new(lane_synced, l)) ? errno : 0;
    struct report fault;

    if (!errnum && l->threads < MIN(l->count, l->running + l->queued))
        errnum = add_thread(l);
    if (!errnum)
        return;
    report_init(&fault, CAUSE_LIMIT_REACHED, l->host, "cannot start a thread: %s",
                strerror(errnum));
    REPORT_SET(fault.check, "ulimit -u and -v, and pids.max of the job's cgroup");
    lanes_return_queued(l, &fault);
}

void lanes_add(struct lanes *l, qt_run *run)
{
    struct queued *q = xcalloc(1, sizeof *q);

    q->run = *run;
    *run = (qt_run){0};
    pthread_mutex_lock(&l->lock);
    q->since = lanes_now(l);
    STAILQ_INSERT_TAIL(&l->queue, q, entry);
    l->low_water = ++l->queued / 2;
    add_threads(l, &q->run);
    pthread_cond_signal(&l->work);
    pthread_mutex_unlock(&l->lock);
}

void lanes_recall(struct lanes *l)
{
    pthread_mutex_lock(&l->lock);
    lanes_return_queued(l, NULL);
    pthread_mutex_unlock(&l->lock);
}

void lanes_stop(struct lanes *l, bool unheard)
{
    pthread_mutex_lock(&l->lock);
    flush(l);
    l->unheard |= unheard;
    lanes_return_queued(l, NULL);
    for (struct lane *lane = LIST_FIRST(&l->lanes); lane; lane = LIST_NEXT(lane, entry))
        if (lane->attempt.task)
            task_life_end(&lane->attempt.life, SIGTERM, lanes_now(l));
    overseer_tend(l, false);
    flush(l);
    pthread_mutex_unlock(&l->lock);
}

void lanes_say(struct lanes *l, qt_errand errand)
{
    pthread_mutex_lock(&l->lock);
    lanes_put(l, errand, true);
    pthread_mutex_unlock(&l->lock);
}

struct lanes_needs lanes_tend(struct lanes *l)
{
    eventfd_t ignored;

    eventfd_read(l->wake_fd, &ignored);
    pthread_mutex_lock(&l->lock);
    lanes_reap_orphans(l);
    overseer_tend(l, false);

    uint64_t now = lanes_now(l);
    if (l->queued && l->running == l->count && now >= STAILQ_FIRST(&l->queue)->since + LEASE_MS)
        lanes_return_queued(l, NULL);
    if (l->blocked || now >= l->due)
        flush(l);

    struct lanes_needs needs = {l->running || l->syncing || l->queued || l->out.len, l->blocked,
                                l->wake_fd};
    pthread_mutex_unlock(&l->lock);
    return needs;
}

struct lanes *lanes_new(unsigned count, const qt_brief *brief, const char *host,
                        uint64_t (*clock)(void))
{
    struct lanes *l = xcalloc(1, sizeof *l);

    *l = (struct lanes){
        .brief = brief,
        .host = host,
        .shell = task_command_shell(brief->shell),
        .clock = clock,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .count = count,
        .due = NEVER,
        .read_at = clock(),
    };
    STAILQ_INIT(&l->queue);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    io_set_nonblocking(STDOUT_FILENO);
    return l;
}

void lanes_free(struct lanes *l)
{
    pthread_mutex_lock(&l->lock);
    l->closing = true;
    pthread_cond_broadcast(&l->work);
    pthread_mutex_unlock(&l->lock);
    for (struct lane *lane = LIST_FIRST(&l->lanes), *next; lane; lane = next) {
        next = LIST_NEXT(lane, entry);
        pthread_join(lane->thread, NULL);
        free(lane);
    }
    syncer_free(l->syncer);
    if (l->abandoned) /* such a thread may yet wake */
        _exit(0);
    io_close(&l->wake_fd);
    buf_free(&l->out);
    free(l);
}
