/* A display on a job's host, at the far end of qtether-forward. It has a cookie of its own, in a
 * file that only the owner can read. A caller that shows the cookie becomes a tunnel, whose
 * forward's number is its byte order. Any other is hung up on. */
#pragma once

#include "lib/util/error.h"
#include "ssh/tunnels.h"

struct x11_port;

struct x11_port *x11_port_open(struct loop *loop, struct tunnels *tunnels, struct error *err);

/* Accepts NULL. */
void x11_port_close(struct x11_port *p);

unsigned x11_port_number(const struct x11_port *p);
const char *x11_port_authority(const struct x11_port *p);
