/* TCP sockets and addresses. All sockets are non-blocking and close on exec. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "lib/job/report.h"
#include "lib/job/settings.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"

enum {
    NET_ENDPOINTS_MAX = 16,
    NET_TEXT_MAX = 56
};

struct endpoint {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

struct endpoints {
    struct endpoint at[NET_ENDPOINTS_MAX];
    unsigned count;
};

/* Text by value, for use as a printf argument: net_text(e).s */
struct net_text {
    char s[NET_TEXT_MAX];
};

struct net_text net_text(const struct endpoint *e);         /* 10.0.0.1:80 or [::1]:80 */
struct net_text net_address_text(const struct endpoint *e); /* 10.0.0.1 or ::1 */
unsigned net_port(const struct endpoint *e);
bool net_same_address(const struct endpoint *a, const struct endpoint *b);
bool net_is_loopback(const struct endpoint *e);

/* As PORT,ADDRESS,ADDRESS..., which no shell treats specially. All share the first one's port. */
void net_endpoints_format(const struct endpoints *list, struct buf *out);
bool net_endpoints_parse(struct endpoints *list, const char *text);

/* This host's addresses, those in SUBNETS (as in link.subnets) first. Loopback is listed only
 * where there is nothing else. */
void net_own_endpoints(struct endpoints *list, unsigned port, const char *subnets);

/* Removes from LIST the addresses that OWN has too, unless that leaves none. One that every host
 * has, such as a container bridge's, would lead back to ourselves. */
void net_endpoints_drop_shared(struct endpoints *list, const struct endpoints *own);

/* Asks the resolver, so it can block for a long time: not for the event loop. ERR's errnum is
 * ENOENT if the name is known not to exist. */
int net_resolve(struct endpoints *list, const char *host, unsigned port, struct error *err);

/* Listens on a port of link.ports, and returns the socket. Unless on LOOPBACK, it is on every
 * address, or with link.confine on this host's first in link.subnets. */
int net_listen(const struct settings *s, bool loopback, unsigned *port, struct error *err);

/* Listens on one PORT of 127.0.0.1 or ::1, as FAMILY says. Returns the socket, or -1 with errno. */
int net_listen_on_loopback(int family, unsigned port);

/* Sets E, and returns true, if LISTENER is on one address only. */
bool net_bound_address(int listener, struct endpoint *e);

/* Whether link.confine lets a listener serve PEER. */
bool net_may_call(const struct settings *s, const struct endpoint *peer);

/* Begins to connect. Once the socket is writable, net_connect_error() is 0 or an errno. */
int net_connect(const struct endpoint *to, struct error *err);
int net_connect_error(int fd);

/* Returns as accept() does. */
int net_accept(int listener, struct endpoint *peer);

bool net_local_endpoint(int fd, struct endpoint *e);

/* Makes close() send a reset and forget what is unsent. */
void net_reset_on_close(int fd);

/* What the kernel knows of a connection. */
struct tcp_facts {
    unsigned rtt_us;
    unsigned retransmits; /* over its life */
    unsigned lost;        /* those that were needed: a peer that is only busy gets others twice */
    unsigned unacked;     /* segments that the peer's kernel has not acknowledged */
    unsigned timeouts;    /* retransmissions in a row that went unanswered */
    unsigned ms_since_acked; /* since the peer's kernel last acknowledged anything */
};

bool net_facts(int fd, struct tcp_facts *facts);

/* Adds the socket's own address, round trip and retransmissions to R. */
void net_annotate(int fd, struct report *r);
