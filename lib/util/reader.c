#include "lib/util/reader.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    BACKGROUND_POLL_MS = 250,
    THREAD_WAIT_MS = 10000
};

/* The thread's state. */
struct read_result {
    int fd;
    struct buf data;
    int errnum;
};

struct reader {
    struct io_thread *thread;
    struct read_result *result;
    struct buf spare; /* what was delivered last */
    bool is_file, asked, ended;
    reader_callback *got;
    void *arg;
};

/* There a read of the terminal FD fails with EIO if SIGTTIN is blocked, and stops us if not. */
static bool in_background(int fd)
{
    pid_t foreground = tcgetpgrp(fd);

    return foreground > 0 && foreground != getpgrp();
}

/* A request is the most that may be read. */
static void read_once(void *state, struct buf *request)
{
    struct read_result *result = state;
    size_t max;

    memcpy(&max, request->data, sizeof max);
    buf_drop(&result->data, result->data.len);
    while (!result->errnum && io_read_some(result->fd, &result->data, max) < 0) {
        int errnum = errno;

        if (errnum == EAGAIN || errnum == EINTR)
            poll(&(struct pollfd){.fd = result->fd, .events = POLLIN}, 1, -1);
        else if (errnum == EIO && in_background(result->fd))
            poll(NULL, 0, BACKGROUND_POLL_MS);
        else if (errnum == EBADF && result->fd == STDIN_FILENO)
            return;
        else
            result->errnum = errnum;
    }
}

static void free_result(void *state)
{
    buf_free(&((struct read_result *)state)->data);
    free(state);
}

static bool read_if_ready(void *owner, struct buf *request)
{
    struct reader *r = owner;
    int fd = r->result->fd;

    if (r->is_file && io_thread_starved_ms(r->thread) >= THREAD_WAIT_MS)
        r->result->errnum = EAGAIN;
    else if (r->is_file || poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) <= 0 ||
             in_background(fd))
        return false;
    read_once(r->result, request);
    buf_drop(request, request->len);
    return true;
}

static void deliver(void *owner)
{
    struct reader *r = owner;

    if (!r->asked || !io_thread_idle(r->thread))
        return;

    /* GOT may ask again, and the thread then reads while GOT still uses these bytes. */
    struct buf data = r->result->data;
    r->result->data = r->spare;
    r->spare = data;
    r->asked = false;
    r->ended = !data.len;
    r->got(r->arg, data.data, data.len, r->result->errnum);
}

struct reader *reader_create_polled(int fd, reader_callback *got, void *arg)
{
    static const struct io_thread_ops ops = {read_once, free_result};
    static const struct io_owner_ops owner_ops = {deliver, read_if_ready};
    struct reader *r = xcalloc(1, sizeof *r);

    *r = (struct reader){.is_file = io_is_file(fd), .got = got, .arg = arg};
    r->result = xcalloc(1, sizeof *r->result);
    r->result->fd = fd;
    r->thread = io_thread_create(&ops, r->result, &owner_ops, r);
    return r;
}

struct io_thread *reader_thread(const struct reader *r)
{
    return r->thread;
}

void reader_destroy(struct reader *r)
{
    if (!r)
        return;
    io_thread_finish(r->thread, 0);
    buf_free(&r->spare);
    free(r);
}

void reader_ask(struct reader *r, size_t max)
{
    if (r->asked || r->ended || !max)
        return;
    r->asked = true;
    io_thread_add(r->thread, &max, sizeof max, NULL, 0);
}
