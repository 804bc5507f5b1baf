#include "shim/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/thread.h"
#include "lib/wire/proto.h"

enum {
    PIPE_BULK = 512 << 10, /* 128 slots, which hold about 2 MiB of a socket's large pages */
    HEAP_KEPT = 4 << 20
};

struct piece {
    STAILQ_ENTRY(piece) next;
    int fd;
    size_t len;
    char data[];
};

struct streams {
    int wake;
    bool has_writer, has_reader;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t can_write, can_read;
    STAILQ_HEAD(, piece) queue; /* the first is being written */
    size_t allowed;
    struct streams_news news;
};

struct streams *streams_create(void)
{
    static struct streams only = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .can_write = PTHREAD_COND_INITIALIZER,
        .can_read = PTHREAD_COND_INITIALIZER,
        .queue = STAILQ_HEAD_INITIALIZER(only.queue),
    };

    only.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return only.wake < 0 ? NULL : &only;
}

int streams_fd(const struct streams *s)
{
    return s->wake;
}

static void *write_pieces(void *arg)
{
    struct streams *s = arg;

    pthread_mutex_lock(&s->lock);
    while (!s->news.output_errno) {
        struct piece *p = STAILQ_FIRST(&s->queue);

        if (!p) {
            pthread_cond_wait(&s->can_write, &s->lock);
            continue;
        }
        pthread_mutex_unlock(&s->lock);
        int errnum = io_write_all(p->fd, p->data, p->len) < 0 ? errno : 0;
        pthread_mutex_lock(&s->lock);

        STAILQ_REMOVE_HEAD(&s->queue, next);
        s->news.written += p->len;
        s->news.dropped[p->fd] += errnum == EPIPE ? p->len : 0;
        s->news.output_errno = errnum == EPIPE ? 0 : errnum;
        s->news.output_fd = p->fd;
        free(p);
        eventfd_write(s->wake, 1);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void *read_pieces(void *arg)
{
    struct streams *s = arg;
    ssize_t n = 1;

    pthread_mutex_lock(&s->lock);
    while (n > 0) {
        size_t max = MIN(s->allowed, QT_DATA_MAX);
        struct buf in = {0};

        if (!max || s->news.input.len) {
            pthread_cond_wait(&s->can_read, &s->lock);
            continue;
        }
        pthread_mutex_unlock(&s->lock);
        n = io_read_stdin(&in, max);
        int errnum = n < 0 ? errno : 0;
        pthread_mutex_lock(&s->lock);

        s->allowed -= in.len;
        s->news.input = in;
        s->news.input_ended = n <= 0;
        s->news.input_errno = errnum;
        eventfd_write(s->wake, 1);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static int start_thread(struct streams *s, void *(*run)(void *))
{
    int errnum = thread_start(NULL, run, s);

    if (errnum)
        eventfd_write(s->wake, 1);
    return errnum;
}

void streams_write(struct streams *s, int fd, const char *data, size_t len)
{
    struct piece *p = xcheck(malloc(sizeof *p + len));

    *p = (struct piece){.fd = fd, .len = len};
    memcpy(p->data, data, len);
    pthread_mutex_lock(&s->lock);
    STAILQ_INSERT_TAIL(&s->queue, p, next);
    if (!s->has_writer) {
        s->has_writer = true;
        s->news.output_fd = fd;
        s->news.output_errno = start_thread(s, write_pieces);
    }
    pthread_mutex_unlock(&s->lock);
    pthread_cond_signal(&s->can_write);
}

bool streams_expect_bulk(void)
{
    int size = fcntl(STDOUT_FILENO, F_GETPIPE_SZ);

    /* Or malloc() would fetch fresh pages from the kernel for nearly every piece. */
    mallopt(M_MMAP_THRESHOLD, HEAP_KEPT);
    mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
    if (size < 0)
        return false;
    if (size < PIPE_BULK)
        fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BULK);
    signal(SIGPIPE, SIG_IGN);
    return true;
}

/* If splice() fails, for whatever reason, the writing thread waits or finds the error again. */
ssize_t streams_splice(struct streams *s, int socket, size_t len, bool *queued)
{
    static char data[QT_DATA_MAX];

    pthread_mutex_lock(&s->lock);
    bool idle = STAILQ_EMPTY(&s->queue) && !s->news.output_errno;
    pthread_mutex_unlock(&s->lock);

    ssize_t n = idle ? splice(socket, NULL, STDOUT_FILENO, NULL, len, SPLICE_F_NONBLOCK) : -1;
    *queued = n < 0;
    if (*queued && (n = read(socket, data, MIN(len, sizeof data))) > 0)
        streams_write(s, STDOUT_FILENO, data, (size_t)n);
    return n;
}

void streams_allow_input(struct streams *s, size_t len)
{
    pthread_mutex_lock(&s->lock);
    s->allowed += len;
    if (!s->has_reader) {
        s->has_reader = true;
        s->news.input_errno = start_thread(s, read_pieces);
    }
    pthread_mutex_unlock(&s->lock);
    pthread_cond_signal(&s->can_read);
}

void streams_take_news(struct streams *s, struct streams_news *news)
{
    eventfd_t count;

    eventfd_read(s->wake, &count);
    pthread_mutex_lock(&s->lock);
    *news = s->news;
    news->output_idle = STAILQ_EMPTY(&s->queue);
    s->news.written = 0;
    s->news.input = (struct buf){0};
    s->news.input_ended = false;
    pthread_mutex_unlock(&s->lock);
    if (news->input.len)
        pthread_cond_signal(&s->can_read);
}
