#include "plugin/common/connector.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"

enum {
    KEEP_ALIVE_S = 5,
    KEEP_ALIVE_PROBES = 5
};

struct connector {
    struct loop *loop;
    struct connector_target target;
    const struct connector_ops *ops;
    void *arg;
    struct work *resolving;
    struct timer *begin, *patience;
    struct watch *watch;
    int fd;
};

struct target_lookup {
    struct connector *connector;
    char host[256];
    unsigned port;
    struct endpoints found;
    struct error err;
};

void connector_target_init(struct connector_target *t, const char *from, const char *host,
                           const char *daemon, unsigned port)
{
    *t = (struct connector_target){
        .port = port, .patience_ms = CONNECTOR_PATIENCE_MS, .connect_step = STEP_CONNECT};
    REPORT_SET(t->from, "%s", from);
    REPORT_SET(t->host, "%s", host);
    REPORT_SET(t->daemon, "%s", daemon);
}

void connector_set_port(struct connector_target *t, unsigned port)
{
    struct endpoint *e = &t->address;

    t->port = port;
    t->connect_step = STEP_CONNECT;
    *(e->any.sa_family == AF_INET6 ? &e->v6.sin6_port : &e->v4.sin_port) = htons((uint16_t)port);
}

void connector_keep_alive(int fd, int seconds)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEP_ALIVE_PROBES}, sizeof(int));
}

void connector_describe(struct report *r, const struct connector_target *target, const char *step,
                        int fd)
{
    REPORT_SET(r->step, "%s", step);
    REPORT_SET(r->from, "%s", target->from);
    if (fd >= 0)
        net_annotate(fd, r);
    if (strcmp(r->from_address, "0.0.0.0") == 0) /* a failed connect unbinds the socket */
        r->from_address[0] = '\0';
}

static enum cause cause_of(int errnum)
{
    switch (errnum) {
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case ENETUNREACH:
    case ENETDOWN:
    case EACCES: /* a route or a firewall of our own forbids it */
    case EPERM:
        return CAUSE_HOST_UNREACHABLE;
    case ETIMEDOUT:
        return CAUSE_CONNECT_TIMEOUT;
    case ECONNREFUSED:
        return CAUSE_CONNECT_REFUSED;
    case 0:
    case ECONNRESET:
    case ECONNABORTED:
    case EPIPE:
        return CAUSE_CONNECTION_RESET;
    case EMFILE:
    case ENFILE:
    case EADDRNOTAVAIL:
        return CAUSE_LIMIT_REACHED;
    case ENOMEM:
    case ENOBUFS:
        return CAUSE_OUT_OF_MEMORY;
    default:
        return CAUSE_UNKNOWN;
    }
}

static void advise(struct report *r, const struct connector_target *t)
{
    struct net_text address = net_address_text(&t->address);

    switch (r->cause) {
    case CAUSE_HOST_UNREACHABLE:
        REPORT_SET(r->likely, "the host or its link is down, or a firewall rejects the packets");
        REPORT_SET(r->check, "ip route get %s; ping -c 3 %s", address.s, address.s);
        break;
    case CAUSE_CONNECT_TIMEOUT:
        REPORT_SET(r->likely,
                   "a firewall drops the packets, the host is down, or %s accepts no connections "
                   "and its backlog is full",
                   t->daemon);
        REPORT_SET(r->check, "ping -c 3 %s; on %s: ss -ltn sport = :%u", address.s, t->host,
                   t->port);
        break;
    case CAUSE_CONNECT_REFUSED:
        REPORT_SET(r->likely, "%s is not running, or a firewall rejects its port", t->daemon);
        REPORT_SET(r->check, "on %s: ss -ltn sport = :%u", t->host, t->port);
        break;
    case CAUSE_CONNECTION_RESET:
        REPORT_SET(r->likely, "a firewall on the path resets connections, or %s ended", t->daemon);
        REPORT_SET(r->check, "tcpdump -n host %s and port %u", address.s, t->port);
        break;
    case CAUSE_LIMIT_REACHED:
    case CAUSE_OUT_OF_MEMORY:
        REPORT_SET(r->likely, "the sender, %s, is short of descriptors, ports or memory", t->from);
        break;
    default:
        break;
    }
}

void connector_explain_end(struct report *r, const struct connector_target *target,
                           const char *step, int fd, int errnum)
{
    report_init(r, cause_of(errnum), target->host, "the connection to %s on %s ended: %s",
                target->daemon, net_text(&target->address).s,
                errnum ? strerror(errnum) : "closed by the other end");
    r->errnum = errnum;
    connector_describe(r, target, step, fd);
    advise(r, target);
}

static void fail_to_connect(struct connector *d, struct report *r)
{
    connector_describe(r, &d->target, "TCP connect", d->fd);
    r->step_code = d->target.connect_step;
    advise(r, &d->target);
    timer_at(d->patience, NEVER);
    watch_free(d->watch);
    d->watch = NULL;
    io_close(&d->fd);
    d->ops->failed(d->arg, r, true);
}

static void fail_with_errno(struct connector *d, int errnum)
{
    struct report r;

    report_sys(&r, cause_of(errnum), d->target.host, errnum, "connecting to %s on %s",
               d->target.daemon, net_text(&d->target.address).s);
    fail_to_connect(d, &r);
}

static void on_writable(void *arg, unsigned events)
{
    struct connector *d = arg;
    struct endpoint address = d->target.address;
    int errnum = net_connect_error(d->fd);
    int fd = d->fd;

    (void)events;
    if (errnum) {
        fail_with_errno(d, errnum);
        return;
    }
    timer_at(d->patience, NEVER);
    watch_free(d->watch);
    d->watch = NULL;
    d->fd = -1;
    connector_keep_alive(fd, KEEP_ALIVE_S);
    d->ops->connected(d->arg, fd, &address);
}

static void connect_now(void *arg)
{
    struct connector *d = arg;
    struct error err;

    d->fd = net_connect(&d->target.address, &err);
    if (d->fd < 0) {
        fail_with_errno(d, err.errnum);
        return;
    }
    d->watch = watch_new(d->loop, d->fd, on_writable, d);
    watch_set(d->watch, WATCH_WRITE);
    timer_in(d->patience, d->target.patience_ms);
}

static void explain_lookup(const struct connector *d, struct report *r, const char *why)
{
    const struct connector_target *t = &d->target;

    report_init(r, CAUSE_NAME_UNRESOLVED, t->host, "%s cannot resolve this name: %s", t->from, why);
    connector_describe(r, t, "name look-up", -1);
    REPORT_SET(r->likely, "the hosts file or the name service of %s is at fault", t->from);
    REPORT_SET(r->check, "on %s: getent hosts %s", t->from, t->host);
}

static void lose_patience(void *arg)
{
    struct connector *d = arg;
    struct report r;

    if (d->resolving) {
        explain_lookup(d, &r, "the resolver has not answered");
        d->ops->slow(d->arg, &r);
        return;
    }
    report_init(&r, CAUSE_CONNECT_TIMEOUT, d->target.host, "no answer to SYN from %s on %s in %g s",
                d->target.daemon, net_text(&d->target.address).s, d->target.patience_ms / 1000.0);
    fail_to_connect(d, &r);
}

static void look_up(void *arg)
{
    struct target_lookup *l = arg;

    net_resolve(&l->found, l->host, l->port, &l->err);
}

/* The schedulers' own clients use the first IPv4 address, and their daemons listen on no other. */
static struct endpoint choose_address(const struct endpoints *found)
{
    for (unsigned i = 0; i < found->count; i++)
        if (found->at[i].any.sa_family == AF_INET)
            return found->at[i];
    return found->at[0];
}

static void use_lookup(struct connector *d, const struct target_lookup *l)
{
    struct report r;

    d->resolving = NULL;
    if (l->found.count) {
        d->target.address = choose_address(&l->found);
        connect_now(d);
        return;
    }
    timer_at(d->patience, NEVER);
    explain_lookup(d, &r, l->err.text);
    d->ops->failed(d->arg, &r, l->err.errnum != ENOENT);
}

static void looked_up(void *arg, bool wanted)
{
    struct target_lookup *l = arg;

    if (wanted)
        use_lookup(l->connector, l);
    free(l);
}

struct connector *connector_start(struct loop *loop, const struct connector_target *target,
                                  const struct connector_ops *ops, void *arg)
{
    struct connector *d = xcalloc(1, sizeof *d);

    *d = (struct connector){.loop = loop, .target = *target, .ops = ops, .arg = arg, .fd = -1};
    d->begin = timer_new(loop, connect_now, d);
    d->patience = timer_new(loop, lose_patience, d);
    if (target->address.any.sa_family != AF_UNSPEC) {
        timer_soon(d->begin);
        return d;
    }

    struct target_lookup *l = xcalloc(1, sizeof *l);
    l->connector = d;
    l->port = target->port;
    REPORT_SET(l->host, "%s", target->host);
    d->resolving = loop_offload(loop, look_up, looked_up, l);
    timer_in(d->patience, target->patience_ms);
    return d;
}

void connector_free(struct connector *d)
{
    if (!d)
        return;
    work_abandon(d->resolving);
    timer_free(d->begin);
    timer_free(d->patience);
    watch_free(d->watch);
    io_close(&d->fd);
    free(d);
}
