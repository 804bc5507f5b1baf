#include "plugin/farm/lanes.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/io.h"
#include "lib/base/spawn.h"
#include "plugin/agent/census.h"
#include "plugin/farm/command.h"
#include "plugin/farm/process.h"

enum {
    LEASE_MS = 600, /* a task that has not started by then may be wanted by an idle host */
    GRACE_MS = 3000,
    DOOM_MS = 900,
    GAP_MS = 2000, /* between two ticks: we were suspended, and so were the tasks */
    BATCH_BYTES = 32 * 1024,
    BACKLOG_MAX = 256 * 1024,
    STACK = 256 * 1024,
};

struct queued {
    STAILQ_ENTRY(queued) entry;
    qt_run run;
    uint64_t since;
};

struct lane {
    struct lanes *all;
    pthread_t thread;
    struct queued *task; /* NULL while it is idle */
    struct process process;
    uint64_t began, kill_at;
    qt_ending ending;
    bool asked; /* to end, by SIGTERM */
};

struct lanes {
    const qt_brief *brief;
    const char *host, *shell;
    uint64_t (*clock)(void);
    int wake_fd;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t work, room;
    struct lane *lanes;
    unsigned count, threads, running;
    STAILQ_HEAD(, queued) queue;
    unsigned queued, low_water;
    struct buf out;
    uint64_t due, read_at, skipped;
    bool blocked, unheard, closing;
};

/* Under the lock. It leaves out a suspension, whichever thread is the first to run after it. */
static uint64_t now_of(struct lanes *l)
{
    uint64_t real = l->clock();

    if (real - l->read_at > GAP_MS)
        l->skipped += real - l->read_at - LANES_TICK_MS;
    l->read_at = real;
    return real - l->skipped;
}

static uint64_t clock_us(void)
{
    struct timespec ts;

    clock_gettime(CLOCK_MONOTONIC, &ts);
    return (uint64_t)ts.tv_sec * 1000000 + (uint64_t)ts.tv_nsec / 1000;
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

static void put(struct lanes *l, qt_errand errand, bool urgent)
{
    wire_put_slip(&l->out, &(qt_slip){.errand = errand});
    l->due = MIN(l->due, now_of(l) + LANES_TICK_MS);
    if (!l->blocked && (urgent || l->out.len >= BATCH_BYTES))
        flush(l);
}

static void queued_free(struct queued *q)
{
    wire_free_slip(&(qt_slip){.errand = {QT_RUN, {.run = q->run}}});
    free(q);
}

static struct queued *dequeue(struct lanes *l)
{
    struct queued *q = STAILQ_FIRST(&l->queue);

    STAILQ_REMOVE_HEAD(&l->queue, entry);
    l->queued--;
    return q;
}

static void return_queued(struct lanes *l, const struct report *fault)
{
    qt_report wire = fault ? wire_from_report(fault) : (qt_report){0};

    while (l->queued) {
        struct queued *q = dequeue(l);

        put(l, (qt_errand){QT_RETURNED, {.returned = {q->run.id, fault ? &wire : NULL}}},
            !l->queued);
        queued_free(q);
    }
}

static void on_printed(void *arg, unsigned stream, const char *data, size_t len)
{
    struct lane *lane = arg;
    struct lanes *l = lane->all;
    qt_printed printed = {lane->task->run.id, stream, {(u_int)len, (char *)data}};

    pthread_mutex_lock(&l->lock);
    while (l->blocked && l->out.len > BACKLOG_MAX)
        pthread_cond_wait(&l->room, &l->lock);
    put(l, (qt_errand){QT_PRINTED, {.printed = printed}}, false);
    pthread_mutex_unlock(&l->lock);
}

/* Under the lock, so that nobody signals the number once it is free for another process. */
static void reap(struct lane *lane, qt_result *result)
{
    pid_t pid = lane->process.pid;
    int status = 0;

    if (pid && lane->ending != QT_BY_ITSELF)
        kill(-pid, SIGKILL);
    if (pid)
        waitpid(pid, &status, 0);
    result->ending = lane->ending;
    result->status = (unsigned)spawn_shell_status(status);
    result->signal = WIFSIGNALED(status) ? (unsigned)WTERMSIG(status) : 0;
}

/* A scheduler that ends the job kills its processes one by one. A task that it reaches before us is
 * lost with its host, and must not be reported as failed. */
static void wait_for_own_death(struct lanes *l)
{
    pthread_mutex_unlock(&l->lock);
    usleep(DOOM_MS * 1000);
    pthread_mutex_lock(&l->lock);
}

/* Called and returns with the lock held. */
static void run_task(struct lane *lane, struct queued *q)
{
    struct lanes *l = lane->all;
    qt_result result = {.id = q->run.id, .began_ms = clock_calendar_ms()};
    uint64_t began_us = clock_us();
    struct report fault;

    lane->task = q;
    lane->process =
        (struct process){&q->run, l->brief, l->shell, l->host, on_printed, lane, 0, 0, 0};
    lane->began = now_of(l);
    lane->ending = QT_BY_ITSELF;
    lane->asked = false;
    l->running++;
    pthread_mutex_unlock(&l->lock);

    bool started = process_run(&lane->process, &fault);
    result.run_us = clock_us() - began_us;
    pthread_mutex_lock(&l->lock);
    if (lane->process.killed && lane->ending == QT_BY_ITSELF)
        wait_for_own_death(l);
    reap(lane, &result);
    l->running--;
    lane->task = NULL;
    if (started) {
        bool refill = l->queued <= l->low_water;

        l->low_water = refill ? 0 : l->low_water;
        put(l, (qt_errand){QT_RESULT, {.result = result}}, refill || result.status);
    } else {
        qt_report wire = wire_from_report(&fault);

        put(l, (qt_errand){QT_RETURNED, {.returned = {q->run.id, &wire}}}, true);
        return_queued(l, NULL);
    }
    queued_free(q);
}

static void *serve(void *arg)
{
    struct lane *lane = arg;
    struct lanes *l = lane->all;

    pthread_mutex_lock(&l->lock);
    while (!l->closing) {
        if (l->queued)
            run_task(lane, dequeue(l));
        else
            pthread_cond_wait(&l->work, &l->lock);
    }
    pthread_mutex_unlock(&l->lock);
    return NULL;
}

static void add_thread(struct lanes *l)
{
    struct lane *lane = &l->lanes[l->threads];
    pthread_attr_t attr;
    struct report fault;

    lane->all = l;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, STACK);

    int errnum = pthread_create(&lane->thread, &attr, serve, lane);
    pthread_attr_destroy(&attr);
    if (!errnum) {
        l->threads++;
        return;
    }
    report_init(&fault, CAUSE_LIMIT_REACHED, l->host, "cannot start a thread: %s",
                strerror(errnum));
    REPORT_SET(fault.check, "ulimit -u and -v, and pids.max of the job's cgroup");
    return_queued(l, &fault);
}

void lanes_add(struct lanes *l, qt_run *run)
{
    struct queued *q = xcalloc(1, sizeof *q);

    q->run = *run;
    *run = (qt_run){0};
    pthread_mutex_lock(&l->lock);
    q->since = now_of(l);
    STAILQ_INSERT_TAIL(&l->queue, q, entry);
    l->low_water = ++l->queued / 2;
    if (l->threads < MIN(l->count, l->running + l->queued))
        add_thread(l);
    pthread_cond_signal(&l->work);
    pthread_mutex_unlock(&l->lock);
}

void lanes_recall(struct lanes *l)
{
    pthread_mutex_lock(&l->lock);
    return_queued(l, NULL);
    pthread_mutex_unlock(&l->lock);
}

/* A lane that has no process yet is signalled at the next tick. */
static void end_lane(struct lane *lane, qt_ending why, uint64_t now)
{
    pid_t pid = lane->process.pid;

    if (lane->ending == QT_BY_ITSELF && !lane->process.exited) {
        lane->ending = why;
        lane->kill_at = now + GRACE_MS;
    }
    if (lane->ending == QT_BY_ITSELF || !pid)
        return;
    if (!lane->asked) {
        kill(-pid, SIGTERM);
        kill(-pid, SIGCONT);
        lane->asked = true;
    } else if (now >= lane->kill_at) {
        kill(-pid, SIGKILL);
    }
}

void lanes_stop(struct lanes *l, bool unheard)
{
    pthread_mutex_lock(&l->lock);
    flush(l);
    l->unheard |= unheard;
    return_queued(l, NULL);
    for (struct lane *lane = l->lanes; lane < l->lanes + l->threads; lane++)
        if (lane->task)
            end_lane(lane, QT_BY_STOP, now_of(l));
    flush(l);
    pthread_mutex_unlock(&l->lock);
}

void lanes_say(struct lanes *l, qt_errand errand)
{
    pthread_mutex_lock(&l->lock);
    put(l, errand, true);
    pthread_mutex_unlock(&l->lock);
}

void lanes_describe(struct lanes *l)
{
    struct census census = {.families = xcalloc(l->count, sizeof *census.families)};
    qt_doing *doings = xcalloc(l->count, sizeof *doings);

    pthread_mutex_lock(&l->lock);
    for (const struct lane *lane = l->lanes; lane < l->lanes + l->threads; lane++) {
        if (lane->task) {
            doings[census.count] = (qt_doing){lane->task->run.id, now_of(l) - lane->began, 0, NULL};
            census.families[census.count++].pid = lane->process.pid;
        }
    }
    for (const struct queued *q = STAILQ_FIRST(&l->queue); q && census.count < l->count;
         q = STAILQ_NEXT(q, entry)) /* a free lane is about to take it */
        doings[census.count++].id = q->run.id;
    pthread_mutex_unlock(&l->lock);
    census_take(&census);
    for (size_t i = 0; i < census.count; i++) {
        doings[i].stopped = census.families[i].activity == ACTIVITY_STOPPED;
        doings[i].waits_for = census.families[i].waits_for;
    }
    lanes_say(l, (qt_errand){QT_DOINGS, {.doings = {(u_int)census.count, doings}}});
    free(census.families);
    free(doings);
}

struct lanes_needs lanes_tend(struct lanes *l)
{
    uint64_t timeout = l->brief->timeout_ms;
    eventfd_t ignored;

    eventfd_read(l->wake_fd, &ignored);
    pthread_mutex_lock(&l->lock);

    uint64_t now = now_of(l);
    for (struct lane *lane = l->lanes; lane < l->lanes + l->threads; lane++)
        if (lane->task && (lane->ending || (timeout && now >= lane->began + timeout)))
            end_lane(lane, QT_BY_TIMEOUT, now);
    if (l->queued && l->running == l->count && now >= STAILQ_FIRST(&l->queue)->since + LEASE_MS)
        return_queued(l, NULL);
    if (l->blocked || now >= l->due)
        flush(l);

    struct lanes_needs needs = {l->running || l->queued || l->out.len, l->blocked, l->wake_fd};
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
        .shell = *brief->shell ? brief->shell : command_default_shell(),
        .clock = clock,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .lanes = xcalloc(count, sizeof *l->lanes),
        .count = count,
        .due = NEVER,
        .read_at = clock(),
    };
    STAILQ_INIT(&l->queue);
    io_set_nonblocking(STDOUT_FILENO);
    return l;
}

void lanes_free(struct lanes *l)
{
    pthread_mutex_lock(&l->lock);
    l->closing = true;
    pthread_cond_broadcast(&l->work);
    pthread_mutex_unlock(&l->lock);
    for (unsigned i = 0; i < l->threads; i++)
        pthread_join(l->lanes[i].thread, NULL);
    io_close(&l->wake_fd);
    buf_free(&l->out);
    free(l->lanes);
    free(l);
}
