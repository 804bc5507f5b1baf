#include "farm/worker/lane.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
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

struct lineage attempt_lineage(const struct attempt *a)
{
    return (struct lineage){a->process.pid, a->reaped, a->process.mark};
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
    struct attempt *a = &lane->attempt;
    struct lanes *l = lane->all;

    pthread_mutex_lock(&l->lock);
    if (is_crowded(l)) {
        uint64_t since = lanes_now(l);

        a->held = true;
        while (is_crowded(l))
            pthread_cond_wait(&l->room, &l->lock);
        a->held = false;
        a->held_ms += lanes_now(l) - since;
    }
    if (!lane->abandoned)
        put_printed(l, a->task->run.id, stream, data, len);
    pthread_mutex_unlock(&l->lock);
}

/* Under the lock, so that nobody signals the number once it is free for another process. */
static int reap(struct lane *lane)
{
    struct attempt *a = &lane->attempt;
    int status = 0;

    pthread_mutex_lock(&lane->all->lock);
    if (a->process.pid)
        waitpid(a->process.pid, &status, 0);
    a->reaped = true;
    pthread_mutex_unlock(&lane->all->lock);
    return status;
}

/* Returns with the lock held, once the work that the task has left behind has ended too. A task
 * that is being ended must lose its daemons as well, which the overseer sees to. */
static void wait_for_the_rest(struct lane *lane)
{
    struct attempt *a = &lane->attempt;
    struct lanes *l = lane->all;
    struct lineage lineage = attempt_lineage(a);

    for (unsigned ms = 1;; ms = MIN(ms * 2, LANES_TICK_MS)) {
        bool remains = lineage.pid && orphans_remain(l->orphans, &lineage);

        pthread_mutex_lock(&l->lock);
        if (!lineage.pid || (a->ending == QT_BY_ITSELF ? !remains : a->process.swept))
            return;
        a->exited_at = MIN(a->exited_at, lanes_now(l));
        pthread_mutex_unlock(&l->lock);
        usleep(ms * 1000);
    }
}

/* A scheduler that ends the job kills its processes one by one. A task that it reaches before us is
 * lost with its host, and must not be reported as failed, nor as done if it was the work in the
 * background that was killed. */
static bool may_be_doomed(struct lanes *l, const struct attempt *a, unsigned killed_before)
{
    bool lingered = a->exited_at != NEVER && lanes_now(l) - a->exited_at >= LINGERED_MS;

    return a->ending == QT_BY_ITSELF &&
           (a->process.killed || (lingered && orphans_killed(l->orphans) != killed_before));
}

static bool has_files(const struct process *p)
{
    return p->files[0].path || p->files[1].path;
}

/* Called without the lock, and returns with it. Returns false with FAULT if it did not start. */
static bool run_to_the_end(struct lane *lane, qt_result *result, struct report *fault)
{
    struct attempt *a = &lane->attempt;
    struct process *p = &a->process;
    struct lanes *l = lane->all;
    unsigned killed_before = orphans_killed(l->orphans);
    uint64_t began_us = clock_us();
    bool started = process_run(p, fault);
    int status = reap(lane);

    if (!started || !l->brief->durable)
        process_close_files(p);
    wait_for_the_rest(lane);
    a->over = true;
    result->run_us = clock_us() - began_us;
    result->ending = a->ending;
    result->status = p->failure ? p->failure : (unsigned)spawn_shell_status(status);
    result->signal = !p->failure && WIFSIGNALED(status) ? (unsigned)WTERMSIG(status) : 0;
    if (may_be_doomed(l, a, killed_before)) {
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
    struct attempt *a = &lane->attempt;
    struct lanes *l = lane->all;
    qt_result result = {.id = q->run.id, .began_ms = clock_calendar_ms()};
    struct report fault;

    *a = (struct attempt){.task = q,
                          .process = {.run = &q->run,
                                      .brief = l->brief,
                                      .shell = &l->shell,
                                      .host = l->host,
                                      .mark = lineage_new_inner_mark(),
                                      .printed = on_printed,
                                      .arg = lane},
                          .began = lanes_now(l),
                          .began_ms = result.began_ms,
                          .exited_at = NEVER};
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
