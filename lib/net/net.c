#include "lib/net/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/text.h"

enum {
    STREAM = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    BACKLOG = 4096
};

static bool is_v4(const struct endpoint *e)
{
    return e->any.sa_family == AF_INET;
}

static socklen_t size_of(const struct endpoint *e)
{
    return is_v4(e) ? sizeof e->v4 : sizeof e->v6;
}

static const unsigned char *address_bytes(const struct endpoint *e)
{
    return is_v4(e) ? (const unsigned char *)&e->v4.sin_addr : e->v6.sin6_addr.s6_addr;
}

static void set_port(struct endpoint *e, unsigned port)
{
    *(is_v4(e) ? &e->v4.sin_port : &e->v6.sin6_port) = htons((uint16_t)port);
}

/* A socket that serves both families shows IPv4 addresses as ::ffff:A.B.C.D. */
static void unmap(struct endpoint *e)
{
    if (e->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&e->v6.sin6_addr))
        return;

    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = e->v6.sin6_port};
    memcpy(&v4.sin_addr, e->v6.sin6_addr.s6_addr + 12, sizeof v4.sin_addr);
    *e = (struct endpoint){.v4 = v4};
}

static bool parse_address(struct endpoint *e, const char *text)
{
    memset(e, 0, sizeof *e);
    e->any.sa_family = strchr(text, ':') ? AF_INET6 : AF_INET;
    return inet_pton(e->any.sa_family, text, (void *)address_bytes(e)) == 1;
}

unsigned net_port(const struct endpoint *e)
{
    return ntohs(is_v4(e) ? e->v4.sin_port : e->v6.sin6_port);
}

struct net_text net_address_text(const struct endpoint *e)
{
    struct net_text text = {""};

    inet_ntop(e->any.sa_family, address_bytes(e), text.s, sizeof text.s);
    return text;
}

struct net_text net_text(const struct endpoint *e)
{
    struct net_text text;

    snprintf(text.s, sizeof text.s, is_v4(e) ? "%s:%u" : "[%s]:%u", net_address_text(e).s,
             net_port(e));
    return text;
}

static bool same_prefix(const struct endpoint *a, const struct endpoint *b, unsigned bits)
{
    const unsigned char *x = address_bytes(a);
    const unsigned char *y = address_bytes(b);

    if (a->any.sa_family != b->any.sa_family)
        return false;
    bits = MIN(bits, is_v4(a) ? 32U : 128U);
    return !memcmp(x, y, bits / 8) &&
           (bits % 8 == 0 || !((x[bits / 8] ^ y[bits / 8]) >> (8 - bits % 8)));
}

bool net_same_address(const struct endpoint *a, const struct endpoint *b)
{
    return same_prefix(a, b, 128);
}

bool net_is_loopback(const struct endpoint *e)
{
    return is_v4(e) ? address_bytes(e)[0] == 127 : IN6_IS_ADDR_LOOPBACK(&e->v6.sin6_addr);
}

static bool has_address(const struct endpoints *list, const struct endpoint *e)
{
    for (unsigned i = 0; i < list->count; i++)
        if (net_same_address(&list->at[i], e))
            return true;
    return false;
}

static void add(struct endpoints *list, const struct endpoint *e, unsigned port)
{
    if (has_address(list, e) || list->count == NET_ENDPOINTS_MAX)
        return;
    list->at[list->count] = *e;
    set_port(&list->at[list->count++], port);
}

static bool from_sockaddr(struct endpoint *e, const struct sockaddr *address)
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    memset(e, 0, sizeof *e);
    memcpy(e, address, address->sa_family == AF_INET ? sizeof e->v4 : sizeof e->v6);
    return true;
}

void net_endpoints_format(const struct endpoints *list, struct buf *out)
{
    buf_printf(out, "%u", list->count ? net_port(&list->at[0]) : 0);
    for (unsigned i = 0; i < list->count; i++)
        buf_printf(out, ",%s", net_address_text(&list->at[i]).s);
}

bool net_endpoints_parse(struct endpoints *list, const char *text)
{
    char *copy = xstrdup(text);
    char *rest = copy;
    uint64_t port;
    struct endpoint e;
    bool ok = text_uint(strsep(&rest, ","), 65535, &port) && rest;

    list->count = 0;
    while (ok && rest && (ok = parse_address(&e, strsep(&rest, ","))))
        add(list, &e, (unsigned)port);
    free(copy);
    return ok;
}

void net_endpoints_drop_shared(struct endpoints *list, const struct endpoints *own)
{
    struct endpoints rest = {0};

    for (unsigned i = 0; i < list->count; i++)
        if (!has_address(own, &list->at[i]))
            rest.at[rest.count++] = list->at[i];
    if (rest.count)
        *list = rest;
}

/* Takes the next subnet from the list at *REST, which it writes into. */
static bool next_subnet(char **rest, struct endpoint *subnet, unsigned *bits)
{
    for (char *word; (word = strsep(rest, " ,"));) {
        uint64_t number = 128;

        if (parse_address(subnet, strsep(&word, "/")) && (!word || text_uint(word, 128, &number))) {
            *bits = (unsigned)number;
            return true;
        }
    }
    return false;
}

/* This host's addresses in SUBNETS, in their order. */
static void list_own(struct endpoints *list, unsigned port, const char *subnets)
{
    char *copy = xstrdup(subnets);
    struct ifaddrs *all = NULL;
    struct endpoint subnet;
    struct endpoint e;
    unsigned bits;

    list->count = 0;
    getifaddrs(&all);
    for (char *rest = copy; next_subnet(&rest, &subnet, &bits);)
        for (const struct ifaddrs *i = all; i; i = i->ifa_next)
            if (from_sockaddr(&e, i->ifa_addr) && (i->ifa_flags & IFF_UP) && !net_is_loopback(&e) &&
                (is_v4(&e) || !IN6_IS_ADDR_LINKLOCAL(&e.v6.sin6_addr)) &&
                same_prefix(&e, &subnet, bits))
                add(list, &e, port);
    freeifaddrs(all);
    free(copy);
}

void net_own_endpoints(struct endpoints *list, unsigned port, const char *subnets)
{
    char *wanted = xasprintf("%s 0.0.0.0/0 ::/0", subnets);
    struct endpoint e;

    list_own(list, port, wanted);
    if (!list->count && parse_address(&e, "127.0.0.1"))
        add(list, &e, port);
    free(wanted);
}

bool net_may_call(const struct settings *s, const struct endpoint *peer)
{
    char copy[sizeof s->link_subnets];
    bool may = !s->link_confine || net_is_loopback(peer);
    struct endpoint subnet;
    unsigned bits;

    memcpy(copy, s->link_subnets, sizeof copy);
    for (char *rest = copy; !may && next_subnet(&rest, &subnet, &bits);)
        may = same_prefix(peer, &subnet, bits);
    return may;
}

static int resolver_error(struct error *err, int rc)
{
    error_set(err, "%s", rc == EAI_SYSTEM ? strerror(errno) : gai_strerror(rc));
    err->errnum = rc == EAI_NONAME ? ENOENT : 0;
    return -1;
}

/* The resolver would read a host named "28" as the address 0.0.0.28, so look through the host
 * table instead. That walk has one position for the whole process. */
static int resolve_number(struct endpoints *list, const char *host, unsigned port,
                          struct error *err)
{
    static pthread_mutex_t walking = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&walking);
    sethostent(0);
    for (const struct hostent *h; (h = gethostent());) {
        struct endpoint e = {.v4.sin_family = AF_INET};
        bool named = !strcmp(h->h_name, host);

        for (char **alias = h->h_aliases; *alias; alias++)
            named |= !strcmp(*alias, host);
        if (named && h->h_addrtype == AF_INET) {
            memcpy(&e.v4.sin_addr, h->h_addr_list[0], sizeof e.v4.sin_addr);
            add(list, &e, port);
        }
    }
    endhostent();
    pthread_mutex_unlock(&walking);
    return list->count ? 0 : resolver_error(err, EAI_NONAME);
}

int net_resolve(struct endpoints *list, const char *host, unsigned port, struct error *err)
{
    struct addrinfo *found;
    struct endpoint e;

    list->count = 0;
    if (*host && !host[strspn(host, "0123456789")])
        return resolve_number(list, host, port, err);

    int rc = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (rc)
        return resolver_error(err, rc);
    for (const struct addrinfo *i = found; i; i = i->ai_next)
        if (from_sockaddr(&e, i->ai_addr))
            add(list, &e, port);
    freeaddrinfo(found);
    return 0;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int listen_at(struct endpoint *e, unsigned port)
{
    int fd = socket(e->any.sa_family, STREAM, 0);

    if (fd < 0)
        return -1;
    set_port(e, port);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* accepted sockets inherit it */
    if (!is_v4(e))
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, &e->any, size_of(e)) == 0 && listen(fd, BACKLOG) == 0)
        return fd;

    int errnum = errno;
    close(fd);
    errno = errnum;
    return -1;
}

int net_listen_on_loopback(int family, unsigned port)
{
    struct endpoint e;

    parse_address(&e, family == AF_INET ? "127.0.0.1" : "::1");
    return listen_at(&e, port);
}

int net_listen(const struct settings *s, bool loopback, unsigned *port, struct error *err)
{
    struct port_range range = s->link_ports;
    unsigned count = range.high - range.low + 1;
    unsigned first = (unsigned)getpid() % count; /* so that jobs do not all try the same ports */
    bool confined = s->link_confine && !loopback;
    struct endpoint e;

    parse_address(&e, loopback ? "127.0.0.1" : "::");
    if (confined) {
        struct endpoints own;

        list_own(&own, 0, s->link_subnets);
        if (!own.count)
            return error_set(err, "listen: link.confine is set, and this host has no address in %s",
                             s->link_subnets);
        e = own.at[0];
    }
    for (unsigned i = 0; i < count; i++) {
        unsigned wanted = range.low + (first + i) % count;
        int fd = listen_at(&e, wanted);

        if (fd < 0 && errno != EADDRINUSE && !confined && !is_v4(&e) &&
            parse_address(&e, "0.0.0.0"))
            fd = listen_at(&e, wanted);
        if (fd >= 0) {
            net_local_endpoint(fd, &e);
            *port = net_port(&e);
            return fd;
        }
        if (errno != EADDRINUSE)
            break;
    }
    if (range.low)
        return error_sys(err, errno, "listen on a port of link.ports %u-%u", range.low, range.high);
    return error_sys(err, errno, "listen");
}

bool net_bound_address(int listener, struct endpoint *e)
{
    static const unsigned char any[16];
    struct endpoint bound;

    if (!net_local_endpoint(listener, &bound) ||
        !memcmp(address_bytes(&bound), any, is_v4(&bound) ? 4 : 16))
        return false;
    *e = bound;
    return true;
}

int net_connect(const struct endpoint *to, struct error *err)
{
    int fd = socket(to->any.sa_family, STREAM, 0);

    if (fd < 0)
        return error_sys(err, errno, "make a socket");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(fd, &to->any, size_of(to)) == 0 || errno == EINPROGRESS)
        return fd;
    error_sys(err, errno, "connect to %s", net_text(to).s);
    close(fd);
    return -1;
}

int net_connect_error(int fd)
{
    int errnum = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum}) < 0)
        return errno;
    return errnum;
}

int net_accept(int listener, struct endpoint *peer)
{
    memset(peer, 0, sizeof *peer);

    int fd = accept4(listener, &peer->any, &(socklen_t){sizeof *peer}, STREAM & ~SOCK_STREAM);
    unmap(peer);
    return fd;
}

bool net_local_endpoint(int fd, struct endpoint *e)
{
    memset(e, 0, sizeof *e);
    if (getsockname(fd, &e->any, &(socklen_t){sizeof *e}) < 0)
        return false;
    unmap(e);
    return true;
}

void net_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

bool net_facts(int fd, struct tcp_facts *facts)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    bool known = getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0;
    bool counts_needless = size > offsetof(struct tcp_info, tcpi_dsack_dups);

    *facts = (struct tcp_facts){
        .rtt_us = info.tcpi_rtt,
        .retransmits = info.tcpi_total_retrans,
        .lost = counts_needless && info.tcpi_total_retrans > info.tcpi_dsack_dups
                    ? info.tcpi_total_retrans - info.tcpi_dsack_dups
                    : 0,
        .unacked = info.tcpi_unacked,
        .timeouts = MAX(info.tcpi_retransmits, info.tcpi_probes),
        .ms_since_acked = info.tcpi_last_ack_recv,
    };
    return known;
}

void net_annotate(int fd, struct report *r)
{
    struct tcp_facts facts;
    struct endpoint own;

    if (net_local_endpoint(fd, &own))
        REPORT_SET(r->from_address, "%s", net_address_text(&own).s);
    net_facts(fd, &facts);
    r->rtt_us = facts.rtt_us;
    r->retransmits = facts.retransmits;
}
