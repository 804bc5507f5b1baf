#include "plugin/gridengine/start/callback.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/net/conn.h"
#include "lib/util/io.h"
#include "plugin/gridengine/rsh/rsh_client.h"

enum {
    CALLERS_MAX = 8, /* one more drops the oldest */
    CALLER_WAIT_MS = 30000,
    DISMISSALS_MAX = 8,
    DISMISS_AGAIN_MS = 2000,
    ACCEPT_AGAIN_MS = 200,
    LINGER_MS = 15 * 60000 /* for a request that waits in a stalled execd */
};

struct callback_caller {
    struct callback *callback;
    struct conn *conn;
    struct timer *deadline;
};

struct dismissal {
    struct callback *callback;
    struct connector_target target;
    uint64_t deadline; /* 0: not in use */
    struct timer *again;
    struct connector *connector;
    struct conn *conn;
};

struct callback {
    LIST_ENTRY(callback) entry;
    struct loop *loop;
    struct settings settings;
    struct connector_target target;
    void (*called)(void *arg, const struct commlib_call *call); /* NULL: released */
    void *arg;
    int fd;
    unsigned port;
    unsigned next_caller;
    bool needed; /* after its release: a call may yet come, or a task is being dismissed */
    struct watch *watch;
    struct timer *resume, *linger;
    struct callback_caller callers[CALLERS_MAX];
    struct dismissal dismissals[DISMISSALS_MAX];
};

static void stop_dismissing(struct dismissal *d)
{
    connector_free(d->connector);
    conn_free(d->conn);
    d->connector = NULL;
    d->conn = NULL;
}

static void dismissal_input(void *arg, struct conn *conn)
{
    (void)arg;
    buf_drop(conn_in(conn), conn_in(conn)->len);
}

/* Only an orderly end shows that the shepherd took the connection. */
static void dismissal_closed(void *arg, struct conn *conn, int errnum)
{
    struct dismissal *d = arg;

    (void)conn;
    stop_dismissing(d);
    d->deadline = errnum ? d->deadline : 0;
    timer_in(d->again, DISMISS_AGAIN_MS);
}

static void dismissal_connected(void *arg, int fd, const struct endpoint *address)
{
    static const struct conn_ops ops = {.input = dismissal_input, .closed = dismissal_closed};
    struct dismissal *d = arg;

    (void)address;
    shutdown(fd, SHUT_WR);
    d->conn = conn_plain(d->callback->loop, fd, &ops, d);
    timer_in(d->again, CONNECTOR_PATIENCE_MS);
}

static void dismissal_failed(void *arg, const struct report *r, bool may_pass)
{
    (void)r, (void)may_pass;
    dismissal_closed(arg, NULL, ECONNREFUSED);
}

static void try_dismissing(void *arg)
{
    static const struct connector_ops ops = {.connected = dismissal_connected,
                                             .failed = dismissal_failed};
    struct dismissal *d = arg;

    stop_dismissing(d);
    if (loop_now(d->callback->loop) < d->deadline)
        d->connector = connector_start(d->callback->loop, &d->target, &ops, d);
    else
        d->deadline = 0;
}

/* With no place free, the one that has been tried for longest gives way. */
void callback_dismiss(struct callback *c, unsigned port)
{
    struct dismissal *d = &c->dismissals[0];

    for (int i = 1; i < DISMISSALS_MAX; i++)
        if (c->dismissals[i].deadline < d->deadline)
            d = &c->dismissals[i];
    stop_dismissing(d);
    d->target = c->target;
    connector_set_port(&d->target, port);
    d->deadline = loop_now(c->loop) + SHEPHERD_WAIT_MS;
    timer_at(d->again, NEVER);
    timer_soon(d->again);
    c->needed = true;
    if (!c->called)
        timer_in(c->linger, LINGER_MS);
}

static void drop_caller(void *arg)
{
    struct callback_caller *caller = arg;

    conn_free(caller->conn);
    caller->conn = NULL;
    timer_at(caller->deadline, NEVER);
}

static void caller_input(void *arg, struct conn *conn)
{
    struct callback *c = ((struct callback_caller *)arg)->callback;
    struct commlib_call call;

    commlib_decode_call(conn_in(conn)->data, conn_in(conn)->len, &call);
    if (call.kind == COMMLIB_CALL_INCOMPLETE)
        return;
    drop_caller(arg);
    if (c->called && call.kind != COMMLIB_CALL_OTHER)
        c->called(c->arg, &call);
    else if (call.kind == COMMLIB_CALL_READY)
        callback_dismiss(c, call.port);
}

static void caller_closed(void *arg, struct conn *conn, int errnum)
{
    (void)conn, (void)errnum;
    drop_caller(arg);
}

static void resume_accepting(void *arg)
{
    watch_set(((struct callback *)arg)->watch, WATCH_READ);
}

static void on_connection(void *arg, unsigned events)
{
    static const struct conn_ops ops = {.input = caller_input, .closed = caller_closed};
    struct callback *c = arg;
    struct endpoint peer;
    int fd = net_accept(c->fd, &peer);

    (void)events;
    if (fd < 0) { /* out of descriptors, the socket would stay readable */
        watch_set(c->watch, 0);
        timer_in(c->resume, ACCEPT_AGAIN_MS);
        return;
    }
    /* The target itself is heard from any network, or Grid Engine would kill the job. */
    if (!net_may_call(&c->settings, &peer) && !net_same_address(&peer, &c->target.address)) {
        close(fd);
        return;
    }

    struct callback_caller *caller = &c->callers[c->next_caller++ % CALLERS_MAX];
    drop_caller(caller);
    caller->conn = conn_plain(c->loop, fd, &ops, caller);
    timer_in(caller->deadline, CALLER_WAIT_MS);
}

static void destroy(void *arg)
{
    struct callback *c = arg;

    LIST_REMOVE(c, entry);
    for (int i = 0; i < CALLERS_MAX; i++) {
        conn_free(c->callers[i].conn);
        timer_free(c->callers[i].deadline);
    }
    for (int i = 0; i < DISMISSALS_MAX; i++) {
        stop_dismissing(&c->dismissals[i]);
        timer_free(c->dismissals[i].again);
    }
    timer_free(c->resume);
    timer_free(c->linger);
    watch_free(c->watch);
    close(c->fd);
    free(c);
}

void callback_ports_close(struct callback_ports *ports)
{
    for (struct callback *c = LIST_FIRST(ports), *next; c; c = next) {
        next = LIST_NEXT(c, entry);
        destroy(c);
    }
}

static struct callback *create(struct callback_ports *ports, struct loop *loop,
                               const struct settings *settings, struct error *err)
{
    unsigned port;
    int fd = net_listen(settings, false, &port, err);

    if (fd < 0)
        return NULL;

    struct callback *c = xcalloc(1, sizeof *c);
    *c = (struct callback){.loop = loop, .settings = *settings, .fd = fd, .port = port};
    c->watch = watch_new(loop, fd, on_connection, c);
    c->resume = timer_new(loop, resume_accepting, c);
    c->linger = timer_new(loop, destroy, c);
    for (int i = 0; i < CALLERS_MAX; i++)
        c->callers[i] =
            (struct callback_caller){c, NULL, timer_new(loop, drop_caller, &c->callers[i])};
    for (int i = 0; i < DISMISSALS_MAX; i++) {
        c->dismissals[i].callback = c;
        c->dismissals[i].again = timer_new(loop, try_dismissing, &c->dismissals[i]);
    }
    watch_set(c->watch, WATCH_READ);
    LIST_INSERT_HEAD(ports, c, entry);
    return c;
}

struct callback *callback_open(struct callback_ports *ports, struct loop *loop,
                               const struct connector_target *target,
                               const struct settings *settings,
                               void (*called)(void *arg, const struct commlib_call *call),
                               void *arg, struct error *err)
{
    struct callback *c;

    LIST_FOREACH (c, ports, entry)
        if (!c->called && strcmp(c->target.host, target->host) == 0)
            break;
    if (!c && !(c = create(ports, loop, settings, err)))
        return NULL;
    c->target = *target;
    c->called = called;
    c->arg = arg;
    timer_at(c->linger, NEVER);
    return c;
}

unsigned callback_port(const struct callback *c)
{
    return c->port;
}

struct net_text callback_address(const struct callback *c, struct endpoint towards_execd)
{
    net_bound_address(c->fd, &towards_execd);
    return net_address_text(&towards_execd);
}

void callback_release(struct callback *c, bool may_call)
{
    if (!c)
        return;
    c->called = NULL;
    c->needed |= may_call;
    timer_in(c->linger, c->needed ? LINGER_MS : 0);
}
