#include "lib/util/sink.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/merge.h"

enum {
    PIECE = 65536,
    HELD_MAX = 32 << 20,
    TERMINAL_ROOM = 256, /* at least, when poll() says that it has some */
    RETRY_MS = 10
};

/* In the queue, LEN bytes follow it. */
struct record {
    enum record_kind {
        LINES,
        BYTES,
        LABEL
    } kind;
    unsigned writer;
    size_t len;
};

/* The writing thread's own while there is one, which may outlive the sink. */
struct writing {
    struct sink *sink;
    int fd;
    struct buf records;
    struct merge lines;
    struct merge_writer *writers;
    unsigned writer_count;
    struct buf ready; /* merged, and yet to be written */
    bool may_wait;
    int errnum;
    _Atomic uint64_t progress_ms;
};

struct sink {
    struct loop *loop;
    bool is_file;
    struct buf queued;
    struct timer *flusher;
    struct writing *writing; /* NULL after a failure */
    struct work *work;
    size_t in_writing; /* bytes of the backlog */
    uint64_t starved_at;
    int errnum, split;
    void (*wrote)(void *arg);
    void *arg;
};

static void writing_free(struct writing *w)
{
    merge_free(&w->lines, w->writers, w->writer_count);
    buf_free(&w->records);
    buf_free(&w->ready);
    free(w->writers);
    free(w);
}

static void write_pieces(struct writing *w, const char *data, size_t len)
{
    for (size_t at = 0; at < len && !w->errnum; at += PIECE) {
        if (io_write_all(w->fd, data + at, MIN(len - at, PIECE)) < 0)
            w->errnum = errno;
        w->progress_ms = clock_ms();
    }
}

static void write_ready(struct writing *w)
{
    write_pieces(w, w->ready.data, w->ready.len);
    buf_drop(&w->ready, w->ready.len);
}

static void put(void *arg, const void *data, size_t len)
{
    struct writing *w = arg;
    bool direct = w->may_wait && len >= PIECE / 2;

    if (direct || (w->may_wait && w->ready.len + len > PIECE))
        write_ready(w);
    if (direct)
        write_pieces(w, data, len);
    else
        buf_add(&w->ready, data, len);
}

static void merge_records(struct writing *w)
{
    for (struct record r; w->records.len; buf_drop(&w->records, sizeof r + r.len)) {
        memcpy(&r, w->records.data, sizeof r);

        const char *data = w->records.data + sizeof r;
        struct merge_writer *writer = &w->writers[r.writer];
        if (r.kind == LABEL)
            snprintf(writer->label, sizeof writer->label, "%.*s", (int)r.len, data);
        else
            merge_add(&w->lines, writer, data, r.len);
        if (r.kind == BYTES)
            merge_flush(&w->lines, writer);
    }
    buf_free(&w->records);
}

static void write_all(void *arg)
{
    struct writing *w = arg;

    w->may_wait = true;
    merge_records(w);
    write_ready(w);
}

static void note_written(struct sink *s)
{
    s->in_writing = s->writing->ready.len;
    s->split = s->writing->lines.split;
    if (s->writing->errnum)
        sink_give_up(s, s->writing->errnum);
    s->wrote(s->arg);
}

static void on_written(void *arg, bool wanted)
{
    struct writing *w = arg;

    if (!wanted) {
        writing_free(w);
        return;
    }
    w->sink->work = NULL;
    timer_soon(w->sink->flusher);
    note_written(w->sink);
}

static void take_queue(struct sink *s)
{
    struct writing *w = s->writing;

    if (!s->in_writing)
        w->progress_ms = clock_ms();
    if (w->records.len || w->ready.len)
        return;
    w->records = s->queued;
    s->queued = (struct buf){0};
    s->in_writing = w->records.len;
}

static void write_what_fits(struct writing *w)
{
    size_t room = isatty(w->fd) ? TERMINAL_ROOM : PIPE_BUF;

    while (w->ready.len && !w->errnum &&
           poll(&(struct pollfd){.fd = w->fd, .events = POLLOUT}, 1, 0) > 0) {
        ssize_t n = write(w->fd, w->ready.data, MIN(w->ready.len, room));

        if (n > 0)
            buf_drop(&w->ready, (size_t)n);
        else if (errno != EAGAIN && errno != EINTR)
            w->errnum = errno;
        w->progress_ms = clock_ms();
    }
}

static void do_without_thread(struct sink *s)
{
    struct writing *w = s->writing;

    timer_in(s->flusher, RETRY_MS);
    if (s->is_file ||
        (w->records.len && (w->lines.spilled || w->lines.held + w->records.len > HELD_MAX))) {
        s->starved_at = MIN(s->starved_at, loop_now(s->loop));
        return;
    }
    w->may_wait = false;
    merge_records(w);
    write_what_fits(w);
    note_written(s);
}

static void flush(void *arg)
{
    struct sink *s = arg;

    if (s->work || !sink_backlog(s))
        return;
    take_queue(s);
    s->work = loop_try_offload(s->loop, write_all, on_written, s->writing);
    if (s->work)
        s->starved_at = NEVER;
    else
        do_without_thread(s);
}

struct sink *sink_create(struct loop *loop, int fd, unsigned writers, void (*wrote)(void *arg),
                         void *arg)
{
    struct sink *s = xcalloc(1, sizeof *s);
    struct writing *w = xcalloc(1, sizeof *w);

    *s = (struct sink){.loop = loop, .writing = w, .starved_at = NEVER, .wrote = wrote, .arg = arg};
    s->is_file = io_is_file(fd);
    s->flusher = timer_new(loop, flush, s);
    w->sink = s;
    w->fd = fd;
    w->lines = (struct merge){.put = put, .arg = w, .memory_max = HELD_MAX};
    w->writers = xcalloc(writers, sizeof *w->writers);
    w->writer_count = writers;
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

static void add_record(struct sink *s, struct record r, const void *data)
{
    if (s->errnum)
        return;
    if (!s->queued.len)
        timer_soon(s->flusher);
    buf_add(&s->queued, &r, sizeof r);
    if (r.len)
        buf_add(&s->queued, data, r.len);
}

void sink_add_lines(struct sink *s, unsigned writer, const void *data, size_t len)
{
    if (len)
        add_record(s, (struct record){LINES, writer, len}, data);
}

void sink_add(struct sink *s, unsigned writer, const void *data, size_t len)
{
    add_record(s, (struct record){BYTES, writer, len}, data);
}

void sink_label(struct sink *s, unsigned writer, const char *label)
{
    add_record(s, (struct record){LABEL, writer, strlen(label)}, label);
}

size_t sink_backlog(const struct sink *s)
{
    return s->queued.len + s->in_writing;
}

uint64_t sink_stalled_ms(const struct sink *s)
{
    uint64_t progress = s->in_writing && s->starved_at == NEVER ? s->writing->progress_ms : 0;

    return progress ? clock_ms() - progress : 0;
}

uint64_t sink_starved_ms(const struct sink *s)
{
    return s->starved_at == NEVER ? 0 : loop_now(s->loop) - s->starved_at;
}

void sink_write_starved(struct sink *s)
{
    while (s->starved_at != NEVER && sink_backlog(s)) {
        take_queue(s);
        write_all(s->writing);
        note_written(s);
    }
    s->starved_at = NEVER;
}

int sink_failure(const struct sink *s)
{
    return s->errnum;
}

int sink_split_line(const struct sink *s)
{
    return s->split;
}

void sink_give_up(struct sink *s, int errnum)
{
    if (s->errnum)
        return;
    s->errnum = errnum;
    if (s->work)
        work_abandon(s->work);
    else
        writing_free(s->writing);
    s->work = NULL;
    s->writing = NULL;
    s->in_writing = 0;
    s->starved_at = NEVER;
    buf_free(&s->queued);
}
