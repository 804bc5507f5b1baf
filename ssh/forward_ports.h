/* The ports that one end of qtether-forward listens on. All are on loopback. */
#pragma once

#include "lib/job/settings.h"
#include "ssh/tunnels.h"

struct listeners;

/* Callers become tunnels. While there is no room or no descriptor, they wait in the kernel. */
struct listeners *listeners_create(struct loop *loop, struct tunnels *tunnels);
void listeners_destroy(struct listeners *all);

/* Listens for forward number FORWARD. ADDRESS is "127.0.0.1", "::1", or "localhost" for as many of
 * the two as can be had. A PORT of 0 is any of link.ports. Returns the port, or 0. ERR's text is
 * set, in ssh's words, if the last address failed. */
unsigned listeners_add(struct listeners *all, const struct settings *s, unsigned forward,
                       const char *address, unsigned port, struct error *err);

/* Takes the callers that are waiting now. */
void listeners_accept(struct listeners *all);
