/* libpmix listens on a port of its own choice, but the ranks were given the agent's before it was
 * started. So their connections are joined to it. */
#pragma once

#include "lib/util/loop.h"

struct proxy;

/* Accepts on LISTENER, and joins each connection to PORT on loopback. With MAX of them open, one
 * that has never been answered makes room for the next. */
struct proxy *proxy_create(struct loop *loop, int listener, unsigned port, unsigned max);

/* Accepts NULL. */
void proxy_destroy(struct proxy *p);
