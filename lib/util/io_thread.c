#include "lib/util/io_thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/thread.h"

enum {
    RETRY_MS = 10,
    RETRY_GAP_MS = 1000, /* a longer one means that we were not running */
    BUFFER_KEPT = 4 << 20
};

struct io_thread {
    const struct io_thread_ops *ops;
    void *state;
    int wake;

    /* The owner's. */
    const struct io_owner_ops *owner_ops;
    void *owner;
    void (*added)(void *arg);
    void (*finished)(void *arg);
    void *observer;
    bool started, unflushed;
    pthread_t thread;
    uint64_t starved_ms, tried_at;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    struct buf queued;
    bool working, finishing, ended;
    bool abandoned; /* the thread frees all this */
};

static void destroy(struct io_thread *t)
{
    pthread_cond_destroy(&t->changed);
    pthread_mutex_destroy(&t->lock);
    buf_free(&t->queued);
    io_close(&t->wake);
    free(t);
}

void io_thread_wake(struct io_thread *t)
{
    if (t->wake >= 0)
        eventfd_write(t->wake, 1);
}

/* Swaps the empty BATCH for the queue, so that bulk output needs no fresh memory. Returns false at
 * the end. */
static bool take_queue(struct io_thread *t, struct buf *batch)
{
    struct buf empty = *batch;

    pthread_mutex_lock(&t->lock);
    while (!t->queued.len && !t->finishing)
        pthread_cond_wait(&t->changed, &t->lock);
    *batch = t->queued;
    t->queued = empty;
    t->working = true;
    pthread_mutex_unlock(&t->lock);
    return batch->len;
}

static void *run(void *arg)
{
    struct io_thread *t = arg;
    struct buf batch = {0};

    while (take_queue(t, &batch)) {
        bool large = batch.len > BUFFER_KEPT;

        t->ops->work(t->state, &batch);
        buf_drop(&batch, batch.len);
        if (large)
            buf_free(&batch);
        pthread_mutex_lock(&t->lock);
        t->working = false;
        pthread_mutex_unlock(&t->lock);
        io_thread_wake(t);
    }
    buf_free(&batch);
    if (t->ops->finish)
        t->ops->finish(t->state);

    pthread_mutex_lock(&t->lock);
    bool abandoned = t->abandoned;

    t->ended = true;
    pthread_cond_signal(&t->changed);
    pthread_mutex_unlock(&t->lock);
    if (abandoned)
        destroy(t);
    return NULL;
}

struct io_thread *io_thread_create(const struct io_thread_ops *ops, void *state,
                                   const struct io_owner_ops *owner_ops, void *owner)
{
    struct io_thread *t = xcalloc(1, sizeof *t);
    pthread_condattr_t monotonic;

    *t = (struct io_thread){.ops = ops, .state = state, .owner_ops = owner_ops, .owner = owner};
    t->wake = owner_ops ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    pthread_mutex_init(&t->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&t->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    return t;
}

bool io_thread_reserve(struct io_thread *t)
{
    if (!t->started && thread_start(&t->thread, run, t) == 0) {
        t->started = true;
        t->starved_ms = 0;
    }
    return t->started;
}

struct io_thread *io_thread_start(const struct io_thread_ops *ops, void *state)
{
    struct io_thread *t = io_thread_create(ops, state, NULL, NULL);

    if (io_thread_reserve(t))
        return t;
    destroy(t);
    return NULL;
}

static void end_thread(struct io_thread *t, uint64_t deadline_ms)
{
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000) * 1000000};
    pthread_t thread = t->thread;

    pthread_mutex_lock(&t->lock);
    t->finishing = true;
    pthread_cond_signal(&t->changed);
    while (deadline_ms && !t->ended && !pthread_cond_timedwait(&t->changed, &t->lock, &deadline))
        continue;
    bool ended = t->ended;

    t->abandoned = !ended;
    pthread_mutex_unlock(&t->lock);
    if (ended) {
        pthread_join(thread, NULL);
        destroy(t);
    } else {
        pthread_detach(thread);
    }
}

void io_thread_finish(struct io_thread *t, uint64_t deadline_ms)
{
    if (!t)
        return;
    if (t->finished)
        t->finished(t->observer);
    if (t->started) {
        end_thread(t, deadline_ms);
        return;
    }
    if (t->ops->finish)
        t->ops->finish(t->state);
    destroy(t);
}

void io_thread_observe(struct io_thread *t, void (*added)(void *arg), void (*finished)(void *arg),
                       void *arg)
{
    t->added = added;
    t->finished = finished;
    t->observer = arg;
}

void io_thread_add(struct io_thread *t, const void *head, size_t head_len, const void *body,
                   size_t body_len)
{
    pthread_mutex_lock(&t->lock);
    buf_add(&t->queued, head, head_len);
    buf_add(&t->queued, body, body_len);
    pthread_mutex_unlock(&t->lock);
    if (!t->unflushed && t->added)
        t->added(t->observer);
    t->unflushed = true;
}

bool io_thread_send(struct io_thread *t, const char *text, size_t limit)
{
    if (!t)
        return false;
    pthread_mutex_lock(&t->lock);
    bool fits = t->queued.len + strlen(text) <= limit;

    pthread_mutex_unlock(&t->lock);
    if (fits) {
        io_thread_add(t, text, strlen(text), NULL, 0);
        io_thread_flush(t);
    }
    return fits;
}

bool io_thread_idle(struct io_thread *t)
{
    pthread_mutex_lock(&t->lock);
    bool idle = !t->queued.len && !t->working;

    pthread_mutex_unlock(&t->lock);
    return idle;
}

static void do_without_thread(struct io_thread *t)
{
    uint64_t now = clock_ms();

    t->starved_ms += t->starved_ms ? MIN(now - t->tried_at, RETRY_GAP_MS) : 1;
    t->tried_at = now;
    if (t->owner_ops->without_thread && t->owner_ops->without_thread(t->owner, &t->queued))
        io_thread_wake(t);
    if (!t->queued.len)
        t->starved_ms = 0;
}

int io_thread_flush(struct io_thread *t)
{
    if (t->started && t->unflushed)
        pthread_cond_signal(&t->changed);
    else if (!t->started && t->queued.len && !io_thread_reserve(t))
        do_without_thread(t);
    t->unflushed = false;
    return t->starved_ms || (t->owner_ops && t->wake < 0) ? RETRY_MS : -1;
}

uint64_t io_thread_starved_ms(const struct io_thread *t)
{
    return t->starved_ms;
}

void io_thread_work_here(struct io_thread *t)
{
    if (!t->starved_ms)
        return;
    t->ops->work(t->state, &t->queued);
    buf_free(&t->queued);
    t->starved_ms = 0;
    io_thread_wake(t);
}

int io_thread_fd(const struct io_thread *t)
{
    return t->wake;
}

void io_thread_serve(struct io_thread *t)
{
    eventfd_read(t->wake, &(eventfd_t){0});
    t->owner_ops->news(t->owner);
}

void io_thread_poll(struct io_thread *const *threads, size_t count, struct pollfd *fds,
                    size_t total, int timeout_ms)
{
    struct pollfd *own = fds + total - count;
    bool retrying = false;

    for (size_t i = 0; i < count; i++) {
        own[i] = (struct pollfd){.fd = threads[i] ? threads[i]->wake : -1, .events = POLLIN};
        retrying |= threads[i] && io_thread_flush(threads[i]) >= 0;
    }
    poll(fds, total, retrying && (timeout_ms < 0 || timeout_ms > RETRY_MS) ? RETRY_MS : timeout_ms);
    for (size_t i = 0; i < count; i++)
        if (threads[i] && (own[i].revents || retrying))
            io_thread_serve(threads[i]);
}
