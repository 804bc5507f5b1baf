#include "lib/util/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/merge.h"

enum {
    PIECE = 65536,
    HELD_MAX = 32 << 20,
    THREAD_WAIT_MS = 10000,
    TERMINAL_ROOM = 256,  /* at least, when poll() says that it has some */
    PIPE_BULK = 512 << 10 /* 128 slots, which hold about 2 MiB of a socket's large pages */
};

/* In the queue, LEN bytes follow it. */
struct sink_record {
    enum sink_record_kind {
        LINES,
        BYTES,
        LABEL,
        UNMERGED,
        CLOSE
    } kind;
    unsigned writer; /* of UNMERGED, the descriptor */
    size_t len;
};

/* The thread's state. The owner reads the atomic fields. */
struct sink_output {
    struct io_thread *thread;
    char *path; /* of a file of our own, or NULL */
    struct merge lines;
    struct merge_writer *writers;
    unsigned writer_count;
    struct buf ready; /* merged, and yet to be written to FD */
    bool may_wait;
    bool first_is_ready; /* the queue's first record is in READY already */
    size_t taken, told;  /* of the backlog: what was merged, and DONE at the last news */

    _Atomic int fd, errnum, split;
    _Atomic size_t done, dropped[STDERR_FILENO + 1];
    _Atomic uint64_t progress_ms;
};

struct sink {
    struct io_thread *thread;
    struct sink_output *out;
    int fd;
    bool is_file[STDERR_FILENO + 1]; /* for UNMERGED; the first is that of FD */
    bool needs_thread;
    size_t added;

    /* As of the last news, so that a backlog is never seen gone before its failure is. */
    size_t done;
    int errnum, split;

    void (*wrote)(void *arg);
    void *arg;
};

static size_t share_of_backlog(const struct sink_record *r)
{
    return MAX(r->len, 1);
}

/* LEN bytes were not written, for the reason in errno. The first failure stands. */
static void note_unwritten(struct sink_output *out, size_t len)
{
    if (errno == EPIPE && !out->writer_count && !out->path)
        out->dropped[out->fd] += len;
    else
        atomic_compare_exchange_strong(&out->errnum, &(int){0}, errno);
}

static void write_pieces(struct sink_output *out, const char *data, size_t len)
{
    for (size_t at = 0, piece; at < len && !out->errnum; at += piece) {
        piece = out->writer_count ? MIN(len - at, PIECE) : len;
        if (io_write_all(out->fd, data + at, piece) < 0)
            note_unwritten(out, piece);
        out->progress_ms = clock_ms();
    }
}

/* All that was taken is out. */
static void note_done(struct sink_output *out)
{
    out->split = out->lines.split;
    out->done = out->taken;
}

static void write_ready(struct sink_output *out)
{
    write_pieces(out, out->ready.data, out->ready.len);
    buf_drop(&out->ready, out->ready.len);
    note_done(out);
}

/* Unmerged bytes keep a write to themselves: other processes may share the pipe. */
static void put(void *arg, const void *data, size_t len)
{
    struct sink_output *out = arg;
    bool direct = out->may_wait && (len >= PIECE / 2 || !out->writer_count);

    if (direct || (out->may_wait && out->ready.len + len > PIECE))
        write_ready(out);
    if (direct)
        write_pieces(out, data, len);
    else
        buf_add(&out->ready, data, len);
}

static struct sink_record first_record(const struct buf *queue)
{
    struct sink_record r;

    memcpy(&r, queue->data, sizeof r);
    return r;
}

static void close_file(struct sink_output *out)
{
    for (unsigned i = 0; i < out->writer_count; i++)
        merge_flush(&out->lines, &out->writers[i]);
    write_ready(out);
    if (close(atomic_exchange(&out->fd, -1)) < 0)
        note_unwritten(out, 0);
}

/* The merge points at the writer whose line is open, and so must follow it. */
static void add_writers(struct sink_output *out, unsigned count)
{
    ptrdiff_t open = out->lines.open ? out->lines.open - out->writers : -1;

    out->writers = xreallocarray(out->writers, count, sizeof *out->writers);
    memset(out->writers + out->writer_count, 0, (count - out->writer_count) * sizeof *out->writers);
    out->writer_count = count;
    out->lines.open = open < 0 ? NULL : out->writers + open;
}

static void merge_first(struct sink_output *out, const struct buf *queue)
{
    struct sink_record r = first_record(queue);
    const char *data = queue->data + sizeof r;

    if (out->first_is_ready)
        return;
    if (r.kind == UNMERGED && out->fd != (int)r.writer)
        write_ready(out);
    if (out->errnum)
        return;
    if (r.kind != UNMERGED && r.kind != CLOSE && r.writer >= out->writer_count)
        add_writers(out, 2 * r.writer + 1);
    if (r.kind == UNMERGED) {
        out->fd = (int)r.writer;
        put(out, data, r.len);
    } else if (r.kind == CLOSE) {
        close_file(out);
    } else if (r.kind == LABEL) {
        snprintf(out->writers[r.writer].label, sizeof out->writers->label, "%.*s", (int)r.len,
                 data);
    } else {
        merge_add(&out->lines, &out->writers[r.writer], data, r.len);
        if (r.kind == BYTES)
            merge_flush(&out->lines, &out->writers[r.writer]);
    }
}

static void drop_first(struct sink_output *out, struct buf *queue)
{
    struct sink_record r = first_record(queue);

    buf_drop(queue, sizeof r + r.len);
    out->first_is_ready = false;
    out->taken += share_of_backlog(&r);
    if (!out->ready.len)
        note_done(out);
}

static void write_queue(void *state, struct buf *queue)
{
    struct sink_output *out = state;

    out->may_wait = true;
    out->told = out->done;
    if (out->path && out->fd < 0 && !out->errnum) {
        out->fd = open(out->path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
        if (out->fd < 0)
            note_unwritten(out, 0);
    }
    while (queue->len) {
        if (out->done - out->told >= PIECE) {
            out->told = out->done;
            io_thread_wake(out->thread);
        }
        merge_first(out, queue);
        drop_first(out, queue);
    }
    write_ready(out);
}

static void free_output(void *state)
{
    struct sink_output *out = state;

    merge_free(&out->lines, out->writers, out->writer_count);
    buf_free(&out->ready);
    if (out->path && out->fd >= 0)
        close(out->fd);
    free(out->path);
    free(out->writers);
    free(out);
}

/* As on the thread, a reader that has gone must not kill us. */
static ssize_t write_without_signal(int fd, const void *data, size_t len)
{
    sigset_t raised;
    sigset_t before;

    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &raised, &before);

    ssize_t n = write(fd, data, len);
    int errnum = errno;

    if (n < 0 && errnum == EPIPE)
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = errnum;
    return n;
}

static void write_what_fits(struct sink_output *out)
{
    size_t room = isatty(out->fd) ? TERMINAL_ROOM : PIPE_BUF;

    while (out->ready.len && !out->errnum &&
           poll(&(struct pollfd){.fd = out->fd, .events = POLLOUT}, 1, 0) > 0) {
        size_t len = MIN(out->ready.len, room);
        ssize_t n = write_without_signal(out->fd, out->ready.data, len);

        if (n < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (n < 0)
            note_unwritten(out, len);
        buf_drop(&out->ready, n < 0 ? len : (size_t)n);
        out->progress_ms = clock_ms();
    }
}

/* Whether the queue's first record would take us to a file, be it the merge's scratch file. */
static bool first_needs_thread(const struct sink *s, const struct buf *queue)
{
    const struct sink_output *out = s->out;
    struct sink_record r = first_record(queue);

    return !out->first_is_ready && (s->is_file[r.kind == UNMERGED ? r.writer : 0] ||
                                    out->lines.spilled || out->lines.held + r.len > HELD_MAX);
}

static bool write_without_thread(void *owner, struct buf *queue)
{
    struct sink *s = owner;
    struct sink_output *out = s->out;
    size_t before = queue->len;

    out->may_wait = false;
    while (queue->len && !out->errnum && !(s->needs_thread = first_needs_thread(s, queue))) {
        merge_first(out, queue);
        out->first_is_ready = true;
        write_what_fits(out);
        if (out->ready.len)
            break;
        drop_first(out, queue);
    }
    if (out->errnum)
        buf_free(queue);
    return queue->len < before;
}

static void tell_owner(void *owner)
{
    struct sink *s = owner;

    s->done = s->out->done;
    s->split = s->out->split;
    s->errnum = s->out->errnum;
    s->wrote(s->arg);
}

struct sink *sink_create_polled(int fd, unsigned writers, void (*wrote)(void *arg), void *arg)
{
    static const struct io_thread_ops ops = {write_queue, free_output};
    static const struct io_owner_ops owner_ops = {tell_owner, write_without_thread};
    struct sink *s = xcalloc(1, sizeof *s);
    struct sink_output *out = xcalloc(1, sizeof *out);

    *s = (struct sink){
        .out = out, .fd = fd, .is_file = {io_is_file(fd)}, .wrote = wrote, .arg = arg};
    for (int other = STDOUT_FILENO; !writers && other <= STDERR_FILENO; other++)
        s->is_file[other] = io_is_file(other);
    out->fd = fd;
    out->lines = (struct merge){.put = put, .arg = out, .memory_max = HELD_MAX};
    out->writers = writers ? xcalloc(writers, sizeof *out->writers) : NULL;
    out->writer_count = writers;
    out->thread = s->thread = io_thread_create(&ops, out, &owner_ops, s);
    return s;
}

struct sink *sink_open_polled(const char *path, unsigned writers, size_t held_max,
                              void (*wrote)(void *arg), void *arg)
{
    struct sink *s = sink_create_polled(-1, writers, wrote, arg);

    s->is_file[0] = true;
    s->out->path = xstrdup(path);
    s->out->lines.memory_max = held_max;
    return s;
}

struct io_thread *sink_thread(const struct sink *s)
{
    return s->thread;
}

void sink_destroy(struct sink *s)
{
    if (!s)
        return;
    sink_give_up(s, ECANCELED);
    io_thread_finish(s->thread, 0);
    free(s);
}

static void add_record(struct sink *s, struct sink_record r, const void *data)
{
    if (s->errnum)
        return;
    if (!sink_backlog(s))
        s->out->progress_ms = clock_ms();
    s->added += share_of_backlog(&r);
    io_thread_add(s->thread, &r, sizeof r, data, r.len);
}

void sink_add_lines(struct sink *s, unsigned writer, const void *data, size_t len)
{
    if (len)
        add_record(s, (struct sink_record){LINES, writer, len}, data);
}

void sink_add(struct sink *s, unsigned writer, const void *data, size_t len)
{
    add_record(s, (struct sink_record){BYTES, writer, len}, data);
}

void sink_label(struct sink *s, unsigned writer, const char *label)
{
    add_record(s, (struct sink_record){LABEL, writer, strlen(label)}, label);
}

void sink_close(struct sink *s)
{
    add_record(s, (struct sink_record){.kind = CLOSE}, NULL);
}

void sink_add_to(struct sink *s, int fd, const void *data, size_t len)
{
    if (len)
        add_record(s, (struct sink_record){UNMERGED, (unsigned)fd, len}, data);
}

size_t sink_dropped(const struct sink *s, int fd)
{
    return s->out->dropped[fd];
}

bool sink_expect_bulk(struct sink *s)
{
    int size = fcntl(s->fd, F_GETPIPE_SZ);

    if (size < 0)
        return false;
    if (size < PIPE_BULK)
        fcntl(s->fd, F_SETPIPE_SZ, PIPE_BULK);
    signal(SIGPIPE, SIG_IGN);
    return true;
}

/* If splice() fails, for whatever reason, the thread waits or finds the error again. */
ssize_t sink_splice(struct sink *s, int socket, size_t len)
{
    static char data[2 * PIECE];
    bool idle = !sink_backlog(s) && !sink_failure(s);
    ssize_t n = idle ? splice(socket, NULL, s->fd, NULL, len, SPLICE_F_NONBLOCK) : -1;

    if (n < 0 && (n = read(socket, data, MIN(len, sizeof data))) > 0)
        sink_add_to(s, s->fd, data, (size_t)n);
    return n;
}

size_t sink_backlog(const struct sink *s)
{
    return s->errnum ? 0 : s->added - s->done;
}

uint64_t sink_stalled_ms(const struct sink *s)
{
    uint64_t progress = sink_backlog(s) && !sink_starved_ms(s) ? s->out->progress_ms : 0;

    return progress ? clock_ms() - progress : 0;
}

uint64_t sink_starved_ms(const struct sink *s)
{
    return s->needs_thread && sink_backlog(s) ? io_thread_starved_ms(s->thread) : 0;
}

void sink_write_starved(struct sink *s)
{
    if (sink_starved_ms(s))
        io_thread_work_here(s->thread);
}

void sink_limit_starvation(struct sink *s, size_t backlog)
{
    if (sink_starved_ms(s) >= THREAD_WAIT_MS && sink_backlog(s) >= backlog)
        sink_give_up(s, EAGAIN);
}

int sink_failure(const struct sink *s)
{
    return s->errnum;
}

int sink_failed_fd(const struct sink *s)
{
    return s->out->fd;
}

int sink_split_line(const struct sink *s)
{
    return s->split;
}

void sink_give_up(struct sink *s, int errnum)
{
    atomic_compare_exchange_strong(&s->out->errnum, &(int){0}, errnum);
    s->errnum = s->out->errnum;
}
