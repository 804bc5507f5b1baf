#include "ssh/x11_port.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "lib/net/net.h"
#include "lib/util/io.h"
#include "ssh/x11_setup.h"
#include "step/common/private_dir.h"

enum {
    FIRST_DISPLAY = 50, /* past those that sshd usually has */
    DISPLAYS = 2000,
    CALLERS_MAX = 64,
    CALLER_MS = 10000,
    ANY_ADDRESS = 65535 /* a family in an authority file */
};

struct x11_caller {
    struct x11_port *port;
    int fd;
    struct watch *watch; /* NULL if the place is free */
    struct timer *deadline;
    struct buf setup;
};

struct x11_port {
    struct loop *loop;
    struct tunnels *tunnels;
    int fd;
    struct watch *watch;
    unsigned number;
    struct x11_cookie cookie;
    char *directory, *authority;
    struct x11_caller callers[CALLERS_MAX];
    unsigned accepted;
};

/* Returns its descriptor. */
static int release(struct x11_caller *c)
{
    int fd = c->fd;

    watch_free(c->watch);
    timer_free(c->deadline);
    buf_free(&c->setup);
    *c = (struct x11_caller){0};
    return fd;
}

static void hang_up(void *arg)
{
    struct x11_caller *c = arg;

    if (c->watch)
        close(release(c));
}

static void on_setup(void *arg, unsigned events)
{
    struct x11_caller *c = arg;
    struct x11_port *p = c->port;
    ssize_t n = io_read_some(c->fd, &c->setup, X11_SETUP_BYTES - c->setup.len);

    (void)events;
    if (n == 0 || (n < 0 && errno != EAGAIN) || !tunnels_have_room(p->tunnels) ||
        !x11_setup_may_prove(c->setup.data, c->setup.len, &p->cookie)) {
        hang_up(c);
    } else if (c->setup.len == X11_SETUP_BYTES) {
        unsigned order = (unsigned char)*c->setup.data;

        tunnels_adopt(p->tunnels, release(c), order);
    }
}

/* The oldest makes room. */
static void on_caller(void *arg, unsigned events)
{
    struct x11_port *p = arg;
    struct endpoint peer;
    int fd = net_accept(p->fd, &peer);

    (void)events;
    if (fd < 0)
        return;

    struct x11_caller *c = &p->callers[p->accepted++ % CALLERS_MAX];
    hang_up(c);
    *c = (struct x11_caller){.port = p, .fd = fd, .watch = watch_new(p->loop, fd, on_setup, c)};
    c->deadline = timer_new(p->loop, hang_up, c);
    watch_set(c->watch, WATCH_READ);
    timer_in(c->deadline, CALLER_MS);
}

static void add_field(struct buf *entry, const void *data, size_t len)
{
    buf_add(entry, &(uint16_t){htons((uint16_t)len)}, sizeof(uint16_t));
    buf_add(entry, data, len);
}

/* A compute host seldom has xauth. */
static int write_authority(struct x11_port *p, struct error *err)
{
    struct buf entry = {0};
    char number[16];

    p->authority = xasprintf("%s/Xauthority", p->directory);
    buf_add(&entry, &(uint16_t){ANY_ADDRESS}, sizeof(uint16_t));
    add_field(&entry, "", 0);
    add_field(&entry, number, (size_t)snprintf(number, sizeof number, "%u", p->number));
    add_field(&entry, X11_AUTH_NAME, strlen(X11_AUTH_NAME));
    add_field(&entry, p->cookie.bytes, sizeof p->cookie.bytes);

    int fd = open(p->authority, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int result = fd >= 0 && io_write_all(fd, entry.data, entry.len) == 0
                     ? 0
                     : error_sys(err, errno, "write %s", p->authority);

    io_close(&fd);
    buf_free(&entry);
    return result;
}

static int listen_on_free_display(struct x11_port *p, struct error *err)
{
    for (p->number = FIRST_DISPLAY; p->number < FIRST_DISPLAY + DISPLAYS; p->number++)
        if ((p->fd = net_listen_on_loopback(AF_INET, X11_FIRST_PORT + p->number)) >= 0)
            return 0;
    return error_sys(err, errno, "listen as a display");
}

struct x11_port *x11_port_open(struct loop *loop, struct tunnels *tunnels, struct error *err)
{
    struct x11_port *p = xcalloc(1, sizeof *p);

    *p = (struct x11_port){.loop = loop, .tunnels = tunnels, .fd = -1};
    if (getrandom(&p->cookie, sizeof p->cookie, 0) != sizeof p->cookie) {
        error_sys(err, errno, "get random bytes");
    } else if (listen_on_free_display(p, err) == 0 && (p->directory = private_dir_create(err)) &&
               write_authority(p, err) == 0) {
        p->watch = watch_new(loop, p->fd, on_caller, p);
        watch_set(p->watch, WATCH_READ);
        return p;
    }
    x11_port_close(p);
    return NULL;
}

void x11_port_close(struct x11_port *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < CALLERS_MAX; i++)
        hang_up(&p->callers[i]);
    watch_free(p->watch);
    io_close(&p->fd);
    private_dir_remove(p->directory);
    free(p->authority);
    free(p);
}

unsigned x11_port_number(const struct x11_port *p)
{
    return p->number;
}

const char *x11_port_authority(const struct x11_port *p)
{
    return p->authority;
}
