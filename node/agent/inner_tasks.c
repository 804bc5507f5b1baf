#include "node/agent/inner_tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    ANSWER_MAX = 4 << 20,
    PIECE = 65536
};

struct inner_tasks {
    int fd;
    struct watch *watch;
    bool awaited, broken;
    struct buf in;
    json_t *list;
    void (*answered)(void *arg);
    void *arg;
};

static void on_readable(void *arg, unsigned events)
{
    struct inner_tasks *t = arg;
    ssize_t n = io_read_some(t->fd, &t->in, PIECE);

    (void)events;
    t->broken = !n || (n < 0 && errno != EAGAIN) || t->in.len > ANSWER_MAX;
    if (!t->broken && (n < 0 || t->in.data[t->in.len - 1] != '\n'))
        return;
    if (!t->broken)
        t->list = json_loadb(t->in.data, t->in.len, 0, NULL);
    buf_free(&t->in);
    watch_set(t->watch, 0);
    t->awaited = false;
    t->answered(t->arg);
}

void inner_tasks_ask(struct inner_tasks *t, void (*answered)(void *arg), void *arg)
{
    if (!t)
        return;
    json_decref(t->list);
    t->list = NULL;
    t->answered = answered;
    t->arg = arg;
    if (t->awaited || t->broken || write(t->fd, "", 1) != 1)
        return;
    t->awaited = true;
    watch_set(t->watch, WATCH_READ);
}

bool inner_tasks_awaited(const struct inner_tasks *t)
{
    return t && t->awaited;
}

const json_t *inner_tasks_list(const struct inner_tasks *t)
{
    return t && json_is_array(t->list) ? t->list : NULL;
}

struct inner_tasks *inner_tasks_new(struct loop *loop, int *theirs)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return NULL;

    struct inner_tasks *t = xcalloc(1, sizeof *t);
    t->fd = ends[0];
    t->watch = watch_new(loop, t->fd, on_readable, t);
    *theirs = ends[1];
    return t;
}

void inner_tasks_free(struct inner_tasks *t)
{
    if (!t)
        return;
    watch_free(t->watch);
    close(t->fd);
    buf_free(&t->in);
    json_decref(t->list);
    free(t);
}
