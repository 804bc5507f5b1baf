/* The thread that looks at the memory of the tasks that have a limit. The main thread ends them. */
#include <sys/eventfd.h>

#include "farm/worker/task_thread.h"
#include "lib/util/thread.h"

enum {
    LEAVE_MS = 1000
};

uint64_t task_memory_limit(const qt_run *run)
{
    return run->placement && run->placement->is_step ? 0 : run->memory;
}

/* Appends a struct memory_use for each, and returns how many. */
static size_t list_limited(struct task_pool *pool, struct buf *uses)
{
    struct task_thread *thread;
    size_t count = 0;

    LIST_FOREACH (thread, &pool->threads, entry) {
        struct task_attempt *a = &thread->attempt;

        if (!a->task || !a->memory.limit)
            continue;
        a->memory.lineage = attempt_lineage(a);
        buf_add(uses, &a->memory, sizeof a->memory);
        a->place_in_look = ++count;
    }
    return count;
}

static void take_peaks(struct task_pool *pool, const struct memory_use *uses)
{
    struct task_thread *thread;

    LIST_FOREACH (thread, &pool->threads, entry) {
        struct task_attempt *a = &thread->attempt;

        if (!a->task || !a->place_in_look)
            continue;
        a->memory = uses[a->place_in_look - 1];
        if (memory_limit_is_passed(&a->memory))
            eventfd_write(pool->wake_fd, 1);
    }
}

/* Called and returns with the lock held. Returns the ms to the next look, or 0 if none is due. */
static unsigned look(struct task_pool *pool)
{
    struct buf uses = {0};
    size_t count = list_limited(pool, &uses);

    if (!count)
        return 0;
    pthread_mutex_unlock(&pool->lock);

    unsigned rest_ms = memory_limit_look((void *)uses.data, count);
    pthread_mutex_lock(&pool->lock);
    take_peaks(pool, (void *)uses.data);
    buf_free(&uses);
    return rest_ms;
}

static struct timespec from_now(clockid_t clock, unsigned ms)
{
    struct timespec t;

    clock_gettime(clock, &t);

    long ns = t.tv_nsec + (long)(ms % 1000) * 1000000;
    return (struct timespec){t.tv_sec + (time_t)(ms / 1000) + ns / 1000000000, ns % 1000000000};
}

static void *serve(void *arg)
{
    struct task_pool *pool = arg;
    struct memory_watcher *w = &pool->watcher;
    unsigned rest_ms = MEMORY_LIMIT_LOOK_MS;

    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct timespec until = from_now(CLOCK_MONOTONIC, rest_ms);

        w->is_idle = !rest_ms;
        if (w->is_idle)
            pthread_cond_wait(&w->wanted, &pool->lock);
        else
            pthread_cond_timedwait(&w->wanted, &pool->lock, &until);
        rest_ms = w->is_idle ? MEMORY_LIMIT_LOOK_MS : look(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

int task_memory_prepare(struct task_pool *pool, const qt_run *run)
{
    struct memory_watcher *w = &pool->watcher;
    pthread_condattr_t attr;

    if (w->exists || !task_memory_limit(run))
        return 0;
    pthread_condattr_init(&attr);
    pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
    pthread_cond_init(&w->wanted, &attr);
    pthread_condattr_destroy(&attr);

    int errnum = thread_start(&w->handle, serve, pool);
    w->exists = !errnum;
    return errnum;
}

void task_memory_notice(struct task_pool *pool, const qt_run *run)
{
    if (pool->watcher.is_idle && task_memory_limit(run))
        pthread_cond_signal(&pool->watcher.wanted);
}

bool task_memory_finish(struct task_pool *pool)
{
    struct timespec until = from_now(CLOCK_REALTIME, LEAVE_MS);

    if (!pool->watcher.exists)
        return true;
    pthread_cond_signal(&pool->watcher.wanted);
    return pthread_timedjoin_np(pool->watcher.handle, NULL, &until) == 0;
}
