#include "lib/util/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    RETRY_MS = 20,
    THREAD_WAIT_MS = 10000
};

/* The reading thread's own, since it may outlive the reader. */
struct reading {
    struct reader *reader;
    int fd;
    size_t max;
    struct buf data;
    int errnum;
};

struct reader {
    struct loop *loop;
    int fd;
    bool is_file, ended;
    struct reading *reading; /* NULL unless a request is open */
    uint64_t asked_at;
    struct work *work;
    struct timer *retry;
    void (*got)(void *arg, const char *data, size_t len, int errnum);
    void *arg;
};

static void read_once(void *arg)
{
    struct reading *c = arg;
    ssize_t n = c->fd ? io_read_some(c->fd, &c->data, c->max) : io_read_stdin(&c->data, c->max);

    c->errnum = n < 0 ? errno : 0;
}

static void on_read(void *arg, bool wanted)
{
    struct reading *c = arg;

    if (wanted) {
        struct reader *r = c->reader;

        r->work = NULL;
        r->reading = NULL;
        r->ended = !c->data.len;
        r->got(r->arg, c->data.data, c->data.len, c->errnum);
    }
    buf_free(&c->data);
    free(c);
}

static void try_to_read(void *arg)
{
    struct reader *r = arg;

    r->work = loop_try_offload(r->loop, read_once, on_read, r->reading);
    if (r->work)
        return;
    if (!r->is_file && io_stdin_ready()) {
        read_once(r->reading);
    } else if (r->is_file && loop_now(r->loop) - r->asked_at >= THREAD_WAIT_MS) {
        r->reading->errnum = EAGAIN;
    } else {
        timer_in(r->retry, RETRY_MS);
        return;
    }
    on_read(r->reading, true);
}

struct reader *reader_create(struct loop *loop, int fd,
                             void (*got)(void *arg, const char *data, size_t len, int errnum),
                             void *arg)
{
    struct reader *r = xcalloc(1, sizeof *r);

    *r = (struct reader){.loop = loop,
                         .fd = fd,
                         .is_file = fd != STDIN_FILENO || io_is_file(fd),
                         .got = got,
                         .arg = arg};
    r->retry = timer_new(loop, try_to_read, r);
    return r;
}

void reader_destroy(struct reader *r)
{
    if (!r)
        return;
    if (r->work)
        work_abandon(r->work);
    else
        free(r->reading);
    timer_free(r->retry);
    free(r);
}

void reader_ask(struct reader *r, size_t max)
{
    if (r->reading || r->ended || !max)
        return;
    r->reading = xcalloc(1, sizeof *r->reading);
    *r->reading = (struct reading){.reader = r, .fd = r->fd, .max = max};
    r->asked_at = loop_now(r->loop);
    timer_in(r->retry, 0);
}
