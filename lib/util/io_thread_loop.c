/* An io_thread, a reader or a sink on the event loop. This is a file of its own so that a program
 * that polls does not load libevent. */
#include <stdlib.h>

#include "lib/util/io_thread.h"
#include "lib/util/loop.h"
#include "lib/util/reader.h"
#include "lib/util/sink.h"

struct attachment {
    struct io_thread *thread;
    struct watch *watch; /* NULL if there was no descriptor for it */
    struct timer *flusher;
};

static void flush(void *arg)
{
    struct attachment *a = arg;
    int again_ms = io_thread_flush(a->thread);

    if (again_ms < 0)
        return;
    timer_in(a->flusher, (uint64_t)again_ms);
    if (!a->watch)
        io_thread_serve(a->thread);
}

static void serve(void *arg, unsigned events)
{
    (void)events;
    io_thread_serve(((struct attachment *)arg)->thread);
}

static void flush_soon(void *arg)
{
    timer_soon(((struct attachment *)arg)->flusher);
}

static void detach(void *arg)
{
    struct attachment *a = arg;

    watch_free(a->watch);
    timer_free(a->flusher);
    free(a);
}

void io_thread_attach(struct io_thread *t, struct loop *loop)
{
    struct attachment *a = xcalloc(1, sizeof *a);

    a->thread = t;
    a->flusher = timer_new(loop, flush, a);
    if (io_thread_fd(t) >= 0) {
        a->watch = watch_new(loop, io_thread_fd(t), serve, a);
        watch_set(a->watch, WATCH_READ);
    }
    io_thread_observe(t, flush_soon, detach, a);
}

struct reader *reader_create(struct loop *loop, int fd, reader_callback *got, void *arg)
{
    struct reader *r = reader_create_polled(fd, got, arg);

    io_thread_attach(reader_thread(r), loop);
    return r;
}

struct sink *sink_create(struct loop *loop, int fd, unsigned writers, void (*wrote)(void *arg),
                         void *arg)
{
    struct sink *s = sink_create_polled(fd, writers, wrote, arg);

    io_thread_attach(sink_thread(s), loop);
    return s;
}

struct sink *sink_open(struct loop *loop, const char *path, unsigned writers, size_t held_max,
                       void (*wrote)(void *arg), void *arg)
{
    struct sink *s = sink_open_polled(path, writers, held_max, wrote, arg);

    io_thread_attach(sink_thread(s), loop);
    return s;
}
