#include "cmd/farm/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"

enum {
    STREAM_IN_MEMORY_MAX = 1 << 20,
    ALL_IN_MEMORY_MAX = 16 << 20,
    PIECE = 65536,
};

struct extent {
    off_t at;
    size_t len;
};

struct stream {
    struct buf extents; /* the older part, in the file */
    struct buf tail;
};

struct held {
    uint64_t task; /* first, for compare_tasks() */
    struct stream streams[2];
};

static int compare_tasks(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a;
    uint64_t y = *(const uint64_t *)b;

    return x < y ? -1 : x > y;
}

static int spill(struct spool *s, struct stream *stream, struct error *err)
{
    struct extent extent = {s->end, stream->tail.len};
    int result = 0;

    if (!s->has_file)
        s->has_file = (s->fd = io_scratch_file(err)) >= 0;
    if (!s->has_file) {
        result = -1;
    } else if (lseek(s->fd, s->end, SEEK_SET) < 0 ||
               io_write_all(s->fd, stream->tail.data, extent.len) < 0) {
        result = error_sys(err, errno, "write to a file in TMPDIR");
    } else {
        buf_add(&stream->extents, &extent, sizeof extent);
        s->end += (off_t)extent.len;
        s->in_file += (off_t)extent.len;
    }
    s->in_memory -= extent.len;
    buf_free(&stream->tail);
    return result;
}

int spool_add(struct spool *s, uint64_t task, unsigned stream, const char *data, size_t len,
              struct error *err)
{
    struct held **found = tfind(&task, &s->by_task, compare_tasks);
    struct held *h = found ? *found : xcalloc(1, sizeof *h);
    struct stream *to = &h->streams[stream == STDERR_FILENO];

    h->task = task;
    if (!found)
        xcheck(tsearch(h, &s->by_task, compare_tasks));
    buf_add(&to->tail, data, len);
    s->in_memory += len;
    if (to->tail.len > STREAM_IN_MEMORY_MAX || s->in_memory > ALL_IN_MEMORY_MAX)
        return spill(s, to, err);
    return 0;
}

struct outlet {
    int (*write)(void *arg, unsigned stream, const char *data, size_t len);
    void *arg;
    unsigned stream;
    int result;
    struct error *err;
};

static void pour(struct outlet *o, const char *data, size_t len)
{
    if (o->write && len && o->write(o->arg, o->stream, data, len) != 0)
        o->write = NULL;
}

static void take_extent(struct spool *s, struct extent e, struct outlet *o)
{
    char data[PIECE];

    for (size_t done = 0; o->write && done < e.len;) {
        ssize_t n = pread(s->fd, data, MIN(e.len - done, sizeof data), e.at + (off_t)done);

        if (n <= 0) {
            o->result = error_sys(o->err, n ? errno : EIO, "read from a file in TMPDIR");
            o->write = NULL;
            break;
        }
        pour(o, data, (size_t)n);
        done += (size_t)n;
    }
    s->in_file -= (off_t)e.len;
    if (!s->in_file && ftruncate(s->fd, 0) == 0)
        s->end = 0;
    else
        fallocate(s->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, e.at, (off_t)e.len);
}

static void held_free(void *arg)
{
    struct held *h = arg;

    for (size_t i = 0; i < COUNT_OF(h->streams); i++) {
        buf_free(&h->streams[i].extents);
        buf_free(&h->streams[i].tail);
    }
    free(h);
}

int spool_take(struct spool *s, uint64_t task,
               int (*write)(void *arg, unsigned stream, const char *data, size_t len), void *arg,
               struct error *err)
{
    struct held **found = tfind(&task, &s->by_task, compare_tasks);
    struct held *h = found ? *found : NULL;
    struct outlet o = {write, arg, 0, 0, err};
    struct extent extent;

    if (!h)
        return 0;
    tdelete(&task, &s->by_task, compare_tasks);
    for (o.stream = STDOUT_FILENO; o.stream <= STDERR_FILENO; o.stream++) {
        const struct stream *stream = &h->streams[o.stream - 1];

        for (size_t at = 0; at < stream->extents.len; at += sizeof extent) {
            memcpy(&extent, stream->extents.data + at, sizeof extent);
            take_extent(s, extent, &o);
        }
        pour(&o, stream->tail.data, stream->tail.len);
        s->in_memory -= stream->tail.len;
    }
    held_free(h);
    return o.result;
}

void spool_free(struct spool *s)
{
    tdestroy(s->by_task, held_free);
    if (s->has_file)
        close(s->fd);
    *s = (struct spool){0};
}
