#include "cmd/run/sink.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "lib/base/io.h"

enum {
    PIECE = 65536
};

/* The writing thread's own, since it may outlive the sink. */
struct batch {
    struct sink *sink;
    int fd;
    struct buf data;
    int errnum;
    _Atomic uint64_t progress_ms;
};

struct sink {
    struct loop *loop;
    int fd;
    struct buf queued;
    struct timer *flusher;
    struct batch *batch;
    struct work *work;
    int errnum;
    void (*wrote)(void *arg);
    void *arg;
};

static void write_batch(void *arg)
{
    struct batch *b = arg;

    for (size_t at = 0; at < b->data.len && !b->errnum; at += PIECE) {
        if (io_write_all(b->fd, b->data.data + at, MIN(b->data.len - at, PIECE)) < 0)
            b->errnum = errno;
        b->progress_ms = clock_ms();
    }
}

static void batch_written(void *arg, bool wanted)
{
    struct batch *b = arg;
    struct sink *s = b->sink;
    int errnum = b->errnum;

    buf_free(&b->data);
    free(b);
    if (!wanted)
        return;
    s->batch = NULL;
    s->work = NULL;
    if (errnum)
        sink_give_up(s, errnum);
    timer_soon(s->flusher);
    s->wrote(s->arg);
}

static void flush(void *arg)
{
    struct sink *s = arg;

    if (s->batch || !s->queued.len)
        return;
    s->batch = xcalloc(1, sizeof *s->batch);
    s->batch->sink = s;
    s->batch->fd = s->fd;
    s->batch->data = s->queued;
    s->batch->progress_ms = clock_ms();
    s->queued = (struct buf){0};
    s->work = loop_offload(s->loop, write_batch, batch_written, s->batch);
}

struct sink *sink_create(struct loop *loop, int fd, void (*wrote)(void *arg), void *arg)
{
    struct sink *s = xcalloc(1, sizeof *s);

    *s = (struct sink){.loop = loop, .fd = fd, .wrote = wrote, .arg = arg};
    s->flusher = timer_new(loop, flush, s);
    return s;
}

void sink_destroy(struct sink *s)
{
    if (!s)
        return;
    sink_give_up(s, ECANCELED);
    timer_free(s->flusher);
    free(s);
}

void sink_add(struct sink *s, const void *data, size_t len)
{
    if (s->errnum || !len)
        return;
    if (!s->queued.len)
        timer_soon(s->flusher);
    buf_add(&s->queued, data, len);
}

size_t sink_backlog(const struct sink *s)
{
    return s->queued.len + (s->batch ? s->batch->data.len : 0);
}

uint64_t sink_stalled_ms(const struct sink *s)
{
    uint64_t progress = s->batch ? s->batch->progress_ms : 0;

    return progress ? clock_ms() - progress : 0;
}

int sink_failure(const struct sink *s)
{
    return s->errnum;
}

void sink_give_up(struct sink *s, int errnum)
{
    s->errnum = s->errnum ? s->errnum : errnum;
    work_abandon(s->work);
    s->work = NULL;
    s->batch = NULL;
    buf_free(&s->queued);
}
