#include "lib/net/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/net/net.h"
#include "lib/wire/wire.h"

enum {
    STRANGERS_MAX = 256,
    STRANGER_MS = 10000,
    ACCEPTS_A_TURN = 16,
    NO_FDS_PAUSE_MS = 100,
    ORIGINS = 251,
};

struct stranger {
    TAILQ_ENTRY(stranger) entry;
    struct listener *listener;
    struct conn *conn;
    struct timer *deadline;
    unsigned origin; /* a hash of its address */
    bool secured, known;
};

struct listener {
    struct loop *loop;
    struct key *key;
    struct settings settings;
    const struct listener_ops *ops;
    void *arg;
    int fd;
    unsigned port;
    struct watch *watch;
    struct timer *pause;
    TAILQ_HEAD(, stranger) strangers; /* oldest first */
    unsigned count, from_origin[ORIGINS];
};

/* Returns its connection, which stays open. */
static struct conn *release(struct stranger *s)
{
    struct conn *conn = s->conn;

    TAILQ_REMOVE(&s->listener->strangers, s, entry);
    s->listener->count--;
    s->listener->from_origin[s->origin]--;
    timer_free(s->deadline);
    free(s);
    return conn;
}

void listener_turn_away(struct conn *c, qt_bye why)
{
    wire_put_frame(conn_out(c), &(qt_frame){QT_BYE, {.bye = why}});
    conn_flush(c);
    conn_free(c);
}

static void on_deadline(void *arg)
{
    struct stranger *s = arg;

    /* An agent whose key was lost on the first hop would otherwise hold its slot in vain. */
    if (s->secured && !s->known)
        listener_turn_away(release(s), QT_BYE_TURNED_AWAY);
    else
        conn_free(release(s));
}

static void check_key(struct stranger *s)
{
    if (s->secured && !s->known && s->listener->ops->knows(s->listener->arg, conn_peer(s->conn))) {
        s->known = true;
        conn_read(s->conn, true);
    }
}

static void on_secured(void *arg, struct conn *c)
{
    struct stranger *s = arg;

    (void)c;
    s->secured = true;
    check_key(s);
}

static void on_input(void *arg, struct conn *c)
{
    struct listener *g = ((struct stranger *)arg)->listener;
    qt_frame frame;
    enum wire_result result = wire_take_frame(conn_in(c), &frame);

    if (result == WIRE_MORE)
        return;
    release(arg);
    if (result != WIRE_OK || frame.type != QT_HELLO)
        conn_free(c);
    else if (FRAME(&frame).hello.protocol != QT_PROTOCOL)
        listener_turn_away(c, QT_BYE_MISMATCH);
    else
        g->ops->admit(g->arg, c, &FRAME(&frame).hello);
    if (result == WIRE_OK)
        wire_free_frame(&frame);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    (void)c, (void)errnum;
    conn_free(release(arg));
}

static const struct conn_ops stranger_ops = {on_secured, on_input, NULL, on_closed};

/* The oldest from the busiest address goes, so that a flood crowds out only itself. */
static void make_room(struct listener *g)
{
    struct stranger *victim = TAILQ_FIRST(&g->strangers);
    struct stranger *s;

    TAILQ_FOREACH (s, &g->strangers, entry)
        if (g->from_origin[s->origin] > g->from_origin[victim->origin])
            victim = s;
    conn_free(release(victim));
}

static void greet(struct listener *g, int fd, const struct endpoint *from)
{
    struct stranger *s = xcalloc(1, sizeof *s);
    struct net_text address = net_address_text(from);

    if (g->count == STRANGERS_MAX)
        make_room(g);
    for (const char *p = address.s; *p; p++)
        s->origin = (s->origin * 31 + (unsigned char)*p) % ORIGINS;
    s->listener = g;
    s->conn = conn_tls(g->loop, fd, g->key, true, &stranger_ops, s);
    s->deadline = timer_new(g->loop, on_deadline, s);
    timer_in(s->deadline, STRANGER_MS);
    TAILQ_INSERT_TAIL(&g->strangers, s, entry);
    g->count++;
    g->from_origin[s->origin]++;
}

static void on_caller(void *arg, unsigned events)
{
    struct listener *g = arg;
    struct endpoint from;

    (void)events;
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = net_accept(g->fd, &from);

        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
                watch_set(g->watch, 0);
                timer_in(g->pause, NO_FDS_PAUSE_MS);
            }
            return;
        }
        if (net_may_call(&g->settings, &from))
            greet(g, fd, &from);
        else
            close(fd);
    }
}

static void resume(void *arg)
{
    watch_set(((struct listener *)arg)->watch, WATCH_READ);
}

struct listener *listener_open(struct loop *loop, struct key *key, const struct settings *s,
                               bool loopback, const struct listener_ops *ops, void *arg,
                               struct error *err)
{
    unsigned port;
    int fd = net_listen(s, loopback, &port, err);

    if (fd < 0)
        return NULL;
    /* The kernel keeps callers that say nothing to itself. */
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){STRANGER_MS / 1000}, sizeof(int));

    struct listener *g = xcalloc(1, sizeof *g);
    *g =
        (struct listener){.loop = loop, .key = key, .ops = ops, .arg = arg, .fd = fd, .port = port};
    g->settings = *s;
    TAILQ_INIT(&g->strangers);
    g->watch = watch_new(loop, fd, on_caller, g);
    g->pause = timer_new(loop, resume, g);
    resume(g);
    return g;
}

void listener_close(struct listener *g)
{
    if (!g)
        return;
    for (struct stranger *s = TAILQ_FIRST(&g->strangers), *next; s; s = next) {
        next = TAILQ_NEXT(s, entry);
        conn_free(release(s));
    }
    watch_free(g->watch);
    timer_free(g->pause);
    close(g->fd);
    free(g);
}

unsigned listener_port(const struct listener *g)
{
    return g->port;
}

void listener_format_addresses(const struct listener *g, struct buf *out)
{
    struct endpoints own = {.count = 1};

    if (!net_bound_address(g->fd, &own.at[0]))
        net_own_endpoints(&own, g->port, g->settings.link_subnets);
    net_endpoints_format(&own, out);
}

void listener_recheck(struct listener *g)
{
    struct stranger *s;

    TAILQ_FOREACH (s, &g->strangers, entry)
        check_key(s);
}
