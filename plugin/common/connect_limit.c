#include "plugin/common/connect_limit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/util/io.h"

enum {
    POLL_MS = 25
};

struct connect_limit {
    struct loop *loop;
    struct timer *timer;
    uint64_t deadline;
    char *daemon;
    int fd;
    void (*go)(void *arg);
    void *arg;
};

static bool all_taken(const struct connect_limit *t)
{
    for (int place = 0; place < CONNECT_LIMIT_PLACES; place++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};

        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "qtether-place/%d/%s", place,
                 t->daemon);
        if (bind(t->fd, (struct sockaddr *)&name, sizeof name) == 0 || errno != EADDRINUSE)
            return false;
    }
    return true;
}

static void try_to_pass(void *arg)
{
    struct connect_limit *t = arg;

    if (all_taken(t) && loop_now(t->loop) < t->deadline)
        timer_in(t->timer, POLL_MS);
    else
        t->go(t->arg);
}

struct connect_limit *connect_limit_enter(struct loop *loop, const char *host, unsigned port,
                                          void (*go)(void *arg), void *arg)
{
    struct connect_limit *t = xcalloc(1, sizeof *t);

    *t = (struct connect_limit){.loop = loop, .go = go, .arg = arg};
    t->deadline = loop_now(loop) + CONNECT_LIMIT_WAIT_MS;
    t->daemon = xasprintf("%u/%s", port, host);
    t->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    t->timer = timer_new(loop, try_to_pass, t);
    timer_soon(t->timer);
    return t;
}

void connect_limit_leave(struct connect_limit *t)
{
    if (!t)
        return;
    timer_free(t->timer);
    io_close(&t->fd);
    free(t->daemon);
    free(t);
}
