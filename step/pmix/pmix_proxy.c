#include "step/pmix/pmix_proxy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    PIECE = 65536 /* the most that waits for one end */
};

struct proxy_end {
    struct pair *pair;
    struct proxy_end *other;
    int fd;
    struct watch *watch;
    struct buf out;
};

struct pair {
    TAILQ_ENTRY(pair) entry;
    struct proxy *proxy;
    struct proxy_end rank, library;
    bool answered;
};

struct proxy {
    struct loop *loop;
    int listener;
    struct watch *watch;
    unsigned port, count, max;
    TAILQ_HEAD(, pair) pairs;
};

static void close_end(struct proxy_end *e)
{
    watch_free(e->watch);
    io_close(&e->fd);
    buf_free(&e->out);
}

static void close_pair(struct pair *pair)
{
    TAILQ_REMOVE(&pair->proxy->pairs, pair, entry);
    pair->proxy->count--;
    close_end(&pair->rank);
    close_end(&pair->library);
    free(pair);
}

static void update(struct proxy_end *e)
{
    if (e->watch)
        watch_set(e->watch, (e->out.len ? WATCH_WRITE : 0) | (e->other->out.len ? 0 : WATCH_READ));
}

static bool flush(struct proxy_end *e)
{
    ssize_t len = send(e->fd, e->out.data, e->out.len, MSG_NOSIGNAL);

    if (len > 0)
        buf_drop(&e->out, (size_t)len);
    return len >= 0 || errno == EAGAIN;
}

static void on_ready(void *arg, unsigned events);

static void open_end(struct proxy_end *e, int fd)
{
    e->fd = fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    e->watch = watch_new(e->pair->proxy->loop, fd, on_ready, e);
}

/* Only once the rank has spoken: libpmix waits for a new connection's first bytes, and serves
 * nobody meanwhile. */
static bool connect_library(struct pair *pair)
{
    struct sockaddr_in to = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)pair->proxy->port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    open_end(&pair->library, fd);
    return connect(fd, (struct sockaddr *)&to, sizeof to) == 0 || errno == EINPROGRESS;
}

static bool pass_on(struct proxy_end *from)
{
    ssize_t len = io_read_some(from->fd, &from->other->out, PIECE);

    if (len <= 0)
        return len < 0 && errno == EAGAIN;
    from->pair->answered |= from == &from->pair->library;
    return (from->other->fd >= 0 || connect_library(from->pair)) && flush(from->other);
}

static void on_ready(void *arg, unsigned events)
{
    struct proxy_end *e = arg;

    if (!(events & WATCH_WRITE ? flush(e) : pass_on(e))) {
        close_pair(e->pair);
        return;
    }
    update(e);
    update(e->other);
}

static bool make_room(struct proxy *p)
{
    struct pair *pair;

    if (p->count < p->max)
        return true;
    TAILQ_FOREACH (pair, &p->pairs, entry) {
        if (!pair->answered) {
            close_pair(pair);
            return true;
        }
    }
    return false;
}

static void on_caller(void *arg, unsigned events)
{
    struct proxy *p = arg;
    int fd = accept4(p->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (fd < 0 || !make_room(p)) {
        io_close(&fd);
        return;
    }

    struct pair *pair = xcalloc(1, sizeof *pair);
    pair->proxy = p;
    pair->rank = (struct proxy_end){.pair = pair, .other = &pair->library};
    pair->library = (struct proxy_end){.pair = pair, .other = &pair->rank, .fd = -1};
    TAILQ_INSERT_TAIL(&p->pairs, pair, entry);
    p->count++;
    open_end(&pair->rank, fd);
    update(&pair->rank);
}

struct proxy *proxy_create(struct loop *loop, int listener, unsigned port, unsigned max)
{
    struct proxy *p = xcalloc(1, sizeof *p);

    *p = (struct proxy){.loop = loop, .listener = listener, .port = port, .max = max};
    TAILQ_INIT(&p->pairs);
    io_set_nonblocking(listener);
    p->watch = watch_new(loop, listener, on_caller, p);
    watch_set(p->watch, WATCH_READ);
    return p;
}

void proxy_destroy(struct proxy *p)
{
    if (!p)
        return;
    for (struct pair *pair = TAILQ_FIRST(&p->pairs), *next; pair; pair = next) {
        next = TAILQ_NEXT(pair, entry);
        close_pair(pair);
    }
    watch_free(p->watch);
    free(p);
}
