#include "node/leader/guests.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "lib/client/key_drop.h"
#include "lib/tree/bridge.h"
#include "node/common/admission.h"
#include "node/common/relay.h"

enum {
    GUESTS_MAX = 256,
    LOOKUPS_MAX = 64,
    FIRST_CALL_MS = 30000
};

struct guest {
    LIST_ENTRY(guest) entry;
    struct guests *all;
    struct fingerprint key;
    struct bridge *bridge;  /* from its first call on */
    struct timer *deadline; /* for its next call */
};

/* Its thread has NUMBER, KEY and FOUND, and may outlive the rest. */
struct guest_lookup {
    LIST_ENTRY(guest_lookup) entry;
    struct guests *all;
    struct conn *conn; /* NULL once it has hung up */
    struct work *work;
    unsigned number;
    struct fingerprint key;
    bool found;
};

struct guests {
    struct node *node;
    LIST_HEAD(, guest) known;
    LIST_HEAD(, guest_lookup) lookups;
    unsigned count, lookup_count;
};

static void drop(void *arg)
{
    struct guest *g = arg;

    LIST_REMOVE(g, entry);
    g->all->count--;
    bridge_free(g->bridge);
    timer_free(g->deadline);
    free(g);
}

static struct guest *find(const struct guests *all, const struct fingerprint *key)
{
    struct guest *g;

    LIST_FOREACH (g, &all->known, entry)
        if (fingerprint_equal(&g->key, key))
            return g;
    return NULL;
}

static bool knows(void *arg, const struct fingerprint *key)
{
    return find(arg, key);
}

static void on_broken(void *arg, const char *why)
{
    struct guest *g = arg;

    (void)why;
    timer_in(g->deadline, g->all->node->settings.link_timeout);
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    static const struct bridge_ops ops = {on_broken, drop};
    struct guest *g = find(arg, conn_peer(c));
    struct node *n = g->all->node;
    int ends[2];

    (void)hello;
    if (!g->bridge) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
            listener_turn_away(c, QT_BYE_TURNED_AWAY);
            return;
        }
        relay_adopt_guest(n->relay, ends[0]);
        g->bridge = bridge_new(n->loop, ends[1], &n->settings, &ops, g);
    }
    timer_at(g->deadline, NEVER);
    wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
    bridge_attach(g->bridge, c);
}

static void expect(struct guests *all, const struct fingerprint *key, struct conn *asker)
{
    struct guest *g = xcalloc(1, sizeof *g);
    struct buf settings = {0};
    qt_briefing briefing = {.job = node_describe_job(all->node, &settings),
                            .host = all->node->host};

    *g = (struct guest){.all = all, .key = *key, .deadline = timer_new(all->node->loop, drop, g)};
    timer_in(g->deadline, FIRST_CALL_MS);
    LIST_INSERT_HEAD(&all->known, g, entry);
    all->count++;
    wire_put_frame(conn_out(asker), &(qt_frame){QT_WELCOME, {.briefing = &briefing}});
    conn_flush(asker);
    conn_free(asker);
    buf_free(&settings);
}

static void look_up(void *arg)
{
    struct guest_lookup *l = arg;
    char *path = key_drop_of_guest(l->number);

    l->found = key_drop_take(path, &l->key) && key_drop_guest_number(&l->key) == l->number;
    free(path);
}

static void looked_up(void *arg, bool wanted)
{
    struct guest_lookup *l = arg;

    if (wanted) {
        LIST_REMOVE(l, entry);
        l->all->lookup_count--;
    }
    if (l->conn && l->found)
        expect(l->all, &l->key, l->conn);
    else if (l->conn)
        listener_turn_away(l->conn, QT_BYE_NOT_VOUCHED);
    free(l);
}

static void hang_up(void *arg, struct conn *c)
{
    conn_free(c);
    ((struct guest_lookup *)arg)->conn = NULL;
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    (void)errnum;
    hang_up(arg, c);
}

void guests_look_for(struct guests *all, struct conn *c, unsigned number)
{
    static const struct conn_ops ops = {NULL, hang_up, NULL, on_closed};

    if (!all->node->settings.launch_enter) {
        listener_turn_away(c, QT_BYE_NO_GUESTS);
    } else if (all->count >= GUESTS_MAX || all->lookup_count >= LOOKUPS_MAX) {
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
    } else {
        struct guest_lookup *l = xcalloc(1, sizeof *l);

        *l = (struct guest_lookup){.all = all, .conn = c, .number = number};
        LIST_INSERT_HEAD(&all->lookups, l, entry);
        all->lookup_count++;
        conn_hand_over(c, &ops, l);
        l->work = loop_offload(all->node->loop, look_up, looked_up, l);
    }
}

struct guests *guests_new(struct node *n)
{
    static const struct listener_ops ops = {knows, admit, NULL};
    struct guests *all = xcalloc(1, sizeof *all);

    all->node = n;
    admission_expect_visitors(n->admission, &ops, all);
    return all;
}

void guests_free(struct guests *all)
{
    if (!all)
        return;
    for (struct guest *g = LIST_FIRST(&all->known), *next; g; g = next) {
        next = LIST_NEXT(g, entry);
        drop(g);
    }
    for (struct guest_lookup *l = LIST_FIRST(&all->lookups), *next; l; l = next) {
        next = LIST_NEXT(l, entry);
        hang_up(l, l->conn);
        work_abandon(l->work);
    }
    free(all);
}
