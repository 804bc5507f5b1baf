#include "lib/net/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/net/munge_proof.h"
#include "lib/net/net.h"
#include "lib/util/text.h"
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
    uint64_t starved_at;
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
    if (s->listener->ops->presents)
        conn_read(s->conn, true);
}

/* Anything else is left unread: it may be the HELLO of an agent whose key is yet to come. */
static void await_credential(struct stranger *s)
{
    struct listener *l = s->listener;
    struct buf *in = conn_in(s->conn);
    const char *line;

    if (memcmp(in->data, MUNGE_PROOF_START, MIN(in->len, strlen(MUNGE_PROOF_START))) != 0)
        conn_read(s->conn, false);
    else if (in->len > MUNGE_PROOF_MAX)
        conn_free(release(s));
    else if ((line = text_take_line(in)))
        l->ops->presents(l->arg, release(s), line);
}

static void on_input(void *arg, struct conn *c)
{
    struct listener *l = ((struct stranger *)arg)->listener;
    qt_frame frame;

    if (!((struct stranger *)arg)->known) {
        await_credential(arg);
        return;
    }

    enum wire_result result = wire_take_frame(conn_in(c), &frame);
    if (result == WIRE_MORE)
        return;
    release(arg);
    if (result != WIRE_OK || frame.type != QT_HELLO)
        conn_free(c);
    else if (FRAME(&frame).hello.protocol != QT_PROTOCOL)
        listener_turn_away(c, QT_BYE_MISMATCH);
    else
        l->ops->admit(l->arg, c, &FRAME(&frame).hello);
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
static void make_room(struct listener *l)
{
    struct stranger *victim = TAILQ_FIRST(&l->strangers);
    struct stranger *s;

    TAILQ_FOREACH (s, &l->strangers, entry)
        if (l->from_origin[s->origin] > l->from_origin[victim->origin])
            victim = s;
    conn_free(release(victim));
}

static void greet(struct listener *l, int fd, const struct endpoint *from)
{
    struct stranger *s = xcalloc(1, sizeof *s);
    struct net_text address = net_address_text(from);

    if (l->count == STRANGERS_MAX)
        make_room(l);
    for (const char *p = address.s; *p; p++)
        s->origin = (s->origin * 31 + (unsigned char)*p) % ORIGINS;
    s->listener = l;
    s->conn = conn_tls(l->loop, fd, l->key, true, &stranger_ops, s);
    s->deadline = timer_new(l->loop, on_deadline, s);
    timer_in(s->deadline, STRANGER_MS);
    TAILQ_INSERT_TAIL(&l->strangers, s, entry);
    l->count++;
    l->from_origin[s->origin]++;
}

static void on_caller(void *arg, unsigned events)
{
    struct listener *l = arg;
    struct endpoint from;

    (void)events;
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        int fd = net_accept(l->fd, &from);

        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
                l->starved_at = loop_now(l->loop);
                watch_set(l->watch, 0);
                timer_in(l->pause, NO_FDS_PAUSE_MS);
            }
            return;
        }
        if (net_may_call(&l->settings, &from))
            greet(l, fd, &from);
        else
            close(fd);
    }
}

bool listener_starved_since(const struct listener *l, uint64_t since)
{
    return l->starved_at && l->starved_at >= since;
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

    struct listener *l = xcalloc(1, sizeof *l);
    *l =
        (struct listener){.loop = loop, .key = key, .ops = ops, .arg = arg, .fd = fd, .port = port};
    l->settings = *s;
    TAILQ_INIT(&l->strangers);
    l->watch = watch_new(loop, fd, on_caller, l);
    l->pause = timer_new(loop, resume, l);
    resume(l);
    return l;
}

void listener_close(struct listener *l)
{
    if (!l)
        return;
    for (struct stranger *s = TAILQ_FIRST(&l->strangers), *next; s; s = next) {
        next = TAILQ_NEXT(s, entry);
        conn_free(release(s));
    }
    watch_free(l->watch);
    timer_free(l->pause);
    close(l->fd);
    free(l);
}

unsigned listener_port(const struct listener *l)
{
    return l->port;
}

void listener_format_addresses(const struct listener *l, struct buf *out)
{
    struct endpoints own = {.count = 1};

    if (!net_bound_address(l->fd, &own.at[0]))
        net_own_endpoints(&own, l->port, l->settings.link_subnets);
    net_endpoints_format(&own, out);
}

void listener_refuse(struct listener *l, const struct fingerprint *key, qt_bye why)
{
    for (struct stranger *s = TAILQ_FIRST(&l->strangers), *next; s; s = next) {
        next = TAILQ_NEXT(s, entry);
        if (s->secured && !s->known && fingerprint_equal(conn_peer(s->conn), key))
            listener_turn_away(release(s), why);
    }
}

void listener_recheck(struct listener *l)
{
    struct stranger *s;

    TAILQ_FOREACH (s, &l->strangers, entry)
        check_key(s);
}
