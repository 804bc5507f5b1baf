#include "farm/controller/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    PIECE = 65536,
};

/* Tasks share a file. One that has reached ulimit -f is followed by another. */
struct spool_file {
    int fd;
    off_t end;
    size_t extents;
};

struct spool_extent {
    struct spool_file *file;
    off_t at;
    size_t len;
};

struct spool_stream {
    struct buf extents; /* the older part */
    struct buf tail;
};

struct spool_task {
    uint64_t task;
    struct spool_stream streams[2];
    uint64_t size;
    bool dropped;
};

struct spool_target {
    spool_writer *write;
    void *arg;
    unsigned stream;
    enum spool_result result;
    struct error *err;
};

static void close_if_unused(struct spool *s, struct spool_file *file)
{
    if (file->extents)
        return;
    s->file = s->file == file ? NULL : s->file;
    close(file->fd);
    free(file);
}

static int open_file(struct spool *s, struct error *err)
{
    int fd = io_scratch_file(err);

    if (fd < 0)
        return -1;
    s->file = xcalloc(1, sizeof *s->file);
    s->file->fd = fd;
    return 0;
}

static int spill(struct spool *s, struct spool_stream *stream, struct error *err)
{
    while (stream->tail.len) {
        if (!s->file && open_file(s, err) < 0)
            return -1;

        struct spool_file *file = s->file;
        ssize_t n = pwrite(file->fd, stream->tail.data, stream->tail.len, file->end);
        if (n < 0 && errno == EFBIG && file->end) {
            s->file = NULL;
        } else if (n <= 0) {
            error_sys(err, n ? errno : EIO, "write to a file in %s", io_temp_directory());
            close_if_unused(s, file);
            return -1;
        } else {
            buf_add(&stream->extents, &(struct spool_extent){file, file->end, (size_t)n},
                    sizeof(struct spool_extent));
            file->extents++;
            file->end += n;
            s->in_memory -= (size_t)n;
            buf_drop(&stream->tail, (size_t)n);
        }
    }
    buf_free(&stream->tail);
    return 0;
}

static void pass_on(struct spool_target *o, const char *data, size_t len)
{
    if (o->write && len && o->write(o->arg, o->stream, data, len) != 0)
        o->write = NULL;
}

static void take_extent(struct spool *s, struct spool_extent e, struct spool_target *o)
{
    char data[PIECE];

    for (size_t done = 0; o->write && done < e.len;) {
        ssize_t n = pread(e.file->fd, data, MIN(e.len - done, sizeof data), e.at + (off_t)done);

        if (n <= 0) {
            error_sys(o->err, n ? errno : EIO, "read from a file in %s", io_temp_directory());
            o->result = SPOOL_UNREADABLE;
            o->write = NULL;
            break;
        }
        pass_on(o, data, (size_t)n);
        done += (size_t)n;
    }
    if (--e.file->extents)
        fallocate(e.file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, e.at, (off_t)e.len);
    close_if_unused(s, e.file);
}

static void empty(struct spool *s, struct spool_task *h, struct spool_target *o)
{
    struct spool_extent extent;

    for (o->stream = STDOUT_FILENO; o->stream <= STDERR_FILENO; o->stream++) {
        struct spool_stream *stream = &h->streams[o->stream - 1];

        for (size_t at = 0; at < stream->extents.len; at += sizeof extent) {
            memcpy(&extent, stream->extents.data + at, sizeof extent);
            take_extent(s, extent, o);
        }
        pass_on(o, stream->tail.data, stream->tail.len);
        s->in_memory -= stream->tail.len;
        buf_free(&stream->extents);
        buf_free(&stream->tail);
    }
    h->size = 0;
}

static uint64_t drop_largest(struct spool *s, struct spool_task *largest)
{
    struct spool_task *h;

    HASHMAP_FOREACH (h, &s->by_task)
        largest = h->size > largest->size ? h : largest;
    empty(s, largest, &(struct spool_target){0});
    largest->dropped = true;
    return largest->task;
}

uint64_t spool_add(struct spool *s, uint64_t task, unsigned stream, const char *data, size_t len,
                   struct error *err)
{
    struct spool_task *found = hashmap_get(&s->by_task, HASH_KEY(task));
    struct spool_task *h = found ? found : xcalloc(1, sizeof *h);
    struct spool_stream *to = &h->streams[stream == STDERR_FILENO];

    if (!found) {
        h->task = task;
        hashmap_put(&s->by_task, HASH_KEY(task), h);
    }
    if (h->dropped)
        return 0;
    buf_add(&to->tail, data, len);
    h->size += len;
    s->in_memory += len;
    return s->in_memory > SPOOL_MEMORY_MAX && spill(s, to, err) < 0 ? drop_largest(s, h) : 0;
}

enum spool_result spool_take(struct spool *s, uint64_t task, spool_writer *write, void *arg,
                             struct error *err)
{
    struct spool_task *h = hashmap_remove(&s->by_task, HASH_KEY(task));
    struct spool_target o = {write, arg, 0, h && h->dropped ? SPOOL_DROPPED : SPOOL_WHOLE, err};

    if (!h)
        return SPOOL_WHOLE;
    empty(s, h, &o);
    free(h);
    return o.result;
}

void spool_free(struct spool *s)
{
    struct spool_task *h;

    HASHMAP_FOREACH (h, &s->by_task) {
        empty(s, h, &(struct spool_target){0});
        free(h);
    }
    hashmap_free(&s->by_task);
}
