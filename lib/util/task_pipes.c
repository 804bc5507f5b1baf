#include "lib/util/task_pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    PIPE_FIRST = 65536, /* the kernel's default; grown for a task that fills it */
    PIPE_BULK = 512 * 1024,
    READS_AT_ONCE = 4
};

void task_pipes_init(struct task_pipes *p, const struct task_pipes_ops *ops, void *arg)
{
    *p = (struct task_pipes){.ops = ops, .arg = arg};
    for (int i = 0; i < 3; i++)
        p->streams[i] = (struct task_pipe){.all = p, .fd = -1, .left = SIZE_MAX};
}

int task_pipes_open(struct task_pipes *p, bool wants_input, int theirs[3])
{
    theirs[0] = theirs[1] = theirs[2] = -1;
    for (int i = wants_input ? 0 : 1; i < 3; i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return errno;
        theirs[i] = ends[i > 0];
        p->streams[i].fd = ends[i == 0];
        fcntl(p->streams[i].fd, F_SETFL, O_NONBLOCK);
    }
    return 0;
}

void task_pipes_close(struct task_pipes *p, unsigned stream)
{
    watch_free(p->streams[stream].watch);
    p->streams[stream].watch = NULL;
    io_close(&p->streams[stream].fd);
    if (stream == STDIN_FILENO)
        buf_free(&p->input);
}

void task_pipes_close_all(struct task_pipes *p)
{
    for (unsigned i = 0; i < 3; i++)
        task_pipes_close(p, i);
}

static bool has_failed(ssize_t n)
{
    return n < 0 && errno != EAGAIN && errno != EINTR;
}

/* Returns whether more may wait. */
static bool read_once(struct task_pipe *s)
{
    struct task_pipes *p = s->all;
    unsigned stream = (unsigned)(s - p->streams);
    size_t max = MIN(MIN(p->ops->room(p->arg), s->left), s->grown ? PIPE_BULK : PIPE_FIRST);

    if (!max)
        return false;

    ssize_t n = p->ops->read(p->arg, stream, s->fd, max);
    if (n > 0 && s->left != SIZE_MAX)
        s->left -= (size_t)n;
    if (n == 0 || has_failed(n) || !s->left) {
        task_pipes_close(p, stream);
        return false;
    }
    if (n == PIPE_FIRST && !s->grown) {
        fcntl(s->fd, F_SETPIPE_SZ, PIPE_BULK);
        s->grown = true;
    }
    return n == (ssize_t)max;
}

static void on_output(void *arg, unsigned events)
{
    struct task_pipe *s = arg;

    (void)events;
    for (int reads = 0; reads < READS_AT_ONCE && read_once(s); reads++)
        continue;
    task_pipes_update(s->all);
    s->all->ops->progress(s->all->arg);
}

static void write_input(void *arg, unsigned events)
{
    struct task_pipe *s = arg;
    struct task_pipes *p = s->all;
    ssize_t n = p->input.len ? write(s->fd, p->input.data, p->input.len) : 0;
    bool failed = has_failed(n);

    (void)events;
    if (n > 0) {
        buf_drop(&p->input, (size_t)n);
        p->ops->input_taken(p->arg, (size_t)n);
    }
    if (failed || (p->input_ended && !p->input.len))
        task_pipes_close(p, STDIN_FILENO);
    else
        watch_set(s->watch, p->input.len ? WATCH_WRITE : 0);
}

void task_pipes_write(struct task_pipes *p, const char *data, size_t len)
{
    if (!p->streams[0].watch)
        return;

    ssize_t taken = len && !p->input.len ? write(p->streams[0].fd, data, len) : 0;
    size_t skip = (size_t)MAX(taken, 0); /* write_input() meets any error again */

    if (skip)
        p->ops->input_taken(p->arg, skip);
    if (skip < len)
        buf_add(&p->input, data + skip, len - skip);
    p->input_ended |= !len;
    write_input(&p->streams[0], WATCH_WRITE);
}

void task_pipes_update(struct task_pipes *p)
{
    for (int i = 1; i < 3; i++)
        if (p->streams[i].watch)
            watch_set(p->streams[i].watch, p->ops->room(p->arg) ? WATCH_READ : 0);
}

void task_pipes_watch(struct task_pipes *p, struct loop *loop)
{
    for (struct task_pipe *s = p->streams; s < p->streams + 3; s++)
        if (s->fd >= 0)
            s->watch = watch_new(loop, s->fd, s == p->streams ? write_input : on_output, s);
    task_pipes_update(p);
}

bool task_pipes_output_closed(const struct task_pipes *p)
{
    return p->streams[1].fd < 0 && p->streams[2].fd < 0;
}

bool task_pipes_has_writer(const struct task_pipes *p)
{
    for (int i = 1; i < 3; i++)
        if (p->streams[i].fd >= 0 && poll(&(struct pollfd){.fd = p->streams[i].fd}, 1, 0) == 0)
            return true;
    return false;
}

void task_pipes_stop_output(struct task_pipes *p)
{
    for (unsigned i = 1; i < 3; i++) {
        int waiting = 0;

        ioctl(p->streams[i].fd, FIONREAD, &waiting);
        p->streams[i].left = (size_t)waiting;
        if (!waiting)
            task_pipes_close(p, i);
    }
}
