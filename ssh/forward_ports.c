#include "ssh/forward_ports.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/net/net.h"

enum {
    PAUSE_MS = 100
};

struct forward_port {
    int fd;
    unsigned forward;
    struct watch *watch;
};

struct listeners {
    struct loop *loop;
    struct tunnels *tunnels;
    struct timer *pause;
    struct forward_port *list;
    size_t count;
};

/* Returns false if callers may be left that cannot be taken now. */
static bool accept_all(struct listeners *all, const struct forward_port *l)
{
    while (tunnels_have_room(all->tunnels)) {
        struct endpoint peer;
        int fd = net_accept(l->fd, &peer);

        if (fd >= 0)
            tunnels_adopt(all->tunnels, fd, l->forward);
        else if (errno != ECONNABORTED && errno != EINTR)
            return errno == EAGAIN;
    }
    return false;
}

void listeners_accept(struct listeners *all)
{
    for (size_t i = 0; i < all->count; i++) {
        bool drained = accept_all(all, &all->list[i]);

        watch_set(all->list[i].watch, drained ? WATCH_READ : 0);
        if (!drained)
            timer_in(all->pause, PAUSE_MS);
    }
}

static void on_pause_over(void *arg)
{
    listeners_accept(arg);
}

static void on_caller(void *arg, unsigned events)
{
    (void)events;
    listeners_accept(arg);
}

static bool keep(struct listeners *all, int fd, unsigned forward)
{
    if (fd < 0)
        return false;

    struct watch *watch = watch_new(all->loop, fd, on_caller, all);
    watch_set(watch, WATCH_READ);
    all->list = xreallocarray(all->list, all->count + 1, sizeof *all->list);
    all->list[all->count++] = (struct forward_port){fd, forward, watch};
    return true;
}

unsigned listeners_add(struct listeners *all, const struct settings *s, unsigned forward,
                       const char *address, unsigned port, struct error *err)
{
    bool v4 = strcmp(address, "::1") != 0;
    bool v6 = strcmp(address, "127.0.0.1") != 0;
    bool bound = false;

    *err->text = '\0';
    if (!port) {
        int fd = net_listen(s, true, &port, err);

        if (fd < 0)
            return 0;
        if (v4)
            bound = keep(all, fd, forward);
        else
            close(fd);
        v4 = false;
    }
    if (v6 && keep(all, net_listen_on_loopback(AF_INET6, port), forward))
        bound = true;
    else if (v6 && !v4 && !bound)
        error_sys(err, errno, "bind [::1]:%u", port);
    if (v4 && keep(all, net_listen_on_loopback(AF_INET, port), forward))
        bound = true;
    else if (v4)
        error_sys(err, errno, "bind [127.0.0.1]:%u", port);
    return bound ? port : 0;
}

struct listeners *listeners_create(struct loop *loop, struct tunnels *tunnels)
{
    struct listeners *all = xcalloc(1, sizeof *all);

    *all = (struct listeners){.loop = loop, .tunnels = tunnels};
    all->pause = timer_new(loop, on_pause_over, all);
    return all;
}

void listeners_destroy(struct listeners *all)
{
    for (size_t i = 0; i < all->count; i++) {
        watch_free(all->list[i].watch);
        close(all->list[i].fd);
    }
    timer_free(all->pause);
    free(all->list);
    free(all);
}
