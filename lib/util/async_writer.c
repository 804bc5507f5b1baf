#include "lib/util/async_writer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/util/thread.h"

struct async_writer {
    const struct async_writer_ops *ops;
    void *arg;
    pthread_t thread;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    struct buf waiting;
    bool finishing;
    bool finished;
    bool abandoned; /* the thread frees the writer */
};

static void destroy(struct async_writer *c)
{
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
    buf_free(&c->waiting);
    free(c);
}

/* Returns an empty buffer at the end. */
static struct buf take(struct async_writer *c)
{
    pthread_mutex_lock(&c->lock);
    while (!c->waiting.len && !c->finishing)
        pthread_cond_wait(&c->changed, &c->lock);
    struct buf text = c->waiting;

    c->waiting = (struct buf){0};
    pthread_mutex_unlock(&c->lock);
    return text;
}

static void *run(void *arg)
{
    struct async_writer *c = arg;
    struct buf text;

    for (text = take(c); text.len; text = take(c)) {
        c->ops->deliver(c->arg, &text);
        buf_free(&text);
    }
    buf_free(&text);
    if (c->ops->finish)
        c->ops->finish(c->arg);

    pthread_mutex_lock(&c->lock);
    bool abandoned = c->abandoned;

    c->finished = true;
    pthread_cond_signal(&c->changed);
    pthread_mutex_unlock(&c->lock);
    if (abandoned)
        destroy(c);
    return NULL;
}

struct async_writer *async_writer_start(const struct async_writer_ops *ops, void *arg)
{
    struct async_writer *c = xcalloc(1, sizeof *c);
    pthread_condattr_t monotonic;

    c->ops = ops;
    c->arg = arg;
    pthread_mutex_init(&c->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&c->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    if (thread_start(&c->thread, run, c) != 0) {
        destroy(c);
        return NULL;
    }
    return c;
}

bool async_writer_post(struct async_writer *c, const char *text, size_t limit)
{
    size_t len = strlen(text);

    if (!c)
        return false;
    pthread_mutex_lock(&c->lock);
    bool fits = c->waiting.len + len <= limit;

    if (fits) {
        buf_add(&c->waiting, text, len);
        pthread_cond_signal(&c->changed);
    }
    pthread_mutex_unlock(&c->lock);
    return fits;
}

void async_writer_finish(struct async_writer *c, uint64_t deadline_ms)
{
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000) * 1000000};

    if (!c)
        return;
    pthread_t thread = c->thread;

    pthread_mutex_lock(&c->lock);
    c->finishing = true;
    pthread_cond_signal(&c->changed);
    while (!c->finished && pthread_cond_timedwait(&c->changed, &c->lock, &deadline) == 0)
        continue;
    bool finished = c->finished;

    c->abandoned = !finished;
    pthread_mutex_unlock(&c->lock);
    if (finished) {
        pthread_join(thread, NULL);
        destroy(c);
    } else {
        pthread_detach(thread);
    }
}
