#include "farm/control/control_listener.h"

#include <errno.h>
#include <stdlib.h>

#include "farm/control/control_protocol.h"
#include "lib/client/key_lookup.h"
#include "lib/client/rendezvous.h"
#include "lib/util/io.h"
#include "lib/wire/wire.h"

enum {
    NO_DESCRIPTOR_MS = 100
};

struct control_listener {
    struct loop *loop;
    control_called *called;
    void *arg;

    int socket;
    struct watch *watch;
    struct timer *rest;
    bool paused;

    struct key *key;
    struct listener *port;
    struct buf addresses;
    struct key_lookups *lookups;
    struct fingerprint vouched; /* for the one call that is being let in */
};

static void listen_again(void *arg)
{
    struct control_listener *l = arg;

    if (l->watch)
        watch_set(l->watch, l->paused ? 0 : WATCH_READ);
}

void control_listener_pause(struct control_listener *l, bool paused)
{
    l->paused = paused;
    listen_again(l);
}

static void on_local_call(void *arg, unsigned events)
{
    struct control_listener *l = arg;
    int fd = rendezvous_accept(l->socket, &(pid_t){0}, NULL);

    (void)events;
    if (fd >= 0) {
        l->called(l->arg, NULL, fd);
    } else if (errno != EPERM && errno != EAGAIN) {
        watch_set(l->watch, 0);
        timer_in(l->rest, NO_DESCRIPTOR_MS);
    }
}

static bool knows(void *arg, const struct fingerprint *key)
{
    struct control_listener *l = arg;

    if (fingerprint_equal(&l->vouched, key))
        return true;
    key_lookups_start(l->lookups, key);
    return false;
}

static void on_looked_up(void *arg, const struct fingerprint *key, bool found)
{
    struct control_listener *l = arg;

    if (found)
        l->vouched = *key;
    else
        listener_refuse(l->port, key, QT_BYE_NOT_VOUCHED);
    listener_recheck(l->port); /* also for the callers for which no lookup was free */
    l->vouched = (struct fingerprint){0};
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    struct control_listener *l = arg;

    (void)hello;
    if (l->paused) {
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
        return;
    }
    wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
    l->called(l->arg, c, -1);
}

int control_listener_open_port(struct control_listener *l, const struct settings *s,
                               struct farm_address *address, struct error *err)
{
    static const struct listener_ops ops = {knows, admit, NULL};

    if (!(l->key = key_generate(err)) ||
        !(l->port = listener_open(l->loop, l->key, s, false, &ops, l, err)))
        return -1;

    char *directory = control_key_directory();
    l->lookups = key_lookups_new(l->loop, directory, CALLER_SUFFIX, on_looked_up, l);
    free(directory);
    listener_format_addresses(l->port, &l->addresses);
    address->addresses = buf_str(&l->addresses);
    address->fingerprint = key_fingerprint(l->key)->hex;
    return 0;
}

struct control_listener *control_listener_open(struct loop *loop, const struct stat *journal,
                                               control_called *called, void *arg)
{
    struct control_listener *l = xcalloc(1, sizeof *l);
    struct job name = control_rendezvous(journal);

    *l = (struct control_listener){.loop = loop, .called = called, .arg = arg};
    l->socket = rendezvous_listen(&name, &(struct error){0});
    l->watch = l->socket < 0 ? NULL : watch_new(loop, l->socket, on_local_call, l);
    l->rest = timer_new(loop, listen_again, l);
    listen_again(l);
    return l;
}

void control_listener_close(struct control_listener *l)
{
    watch_free(l->watch);
    timer_free(l->rest);
    io_close(&l->socket);
    key_lookups_free(l->lookups);
    listener_close(l->port);
    key_free(l->key);
    buf_free(&l->addresses);
    free(l);
}
