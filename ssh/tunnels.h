/* The forwarded TCP connections at one end of qtether-forward. Each has credit of its own, so a
 * slow one pauses only itself. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/loop.h"
#include "lib/wire/wire.h"
#include "ssh/forward_msg.h"

struct tunnels;

struct tunnels_ops {
    void (*send)(void *arg, const forward_msg *msg);
    void (*unreached)(void *arg, const char *why, size_t len); /* a target, from either end */
    void (*closed)(void *arg);                                 /* there is one fewer */
};

/* No callback may destroy the result. */
struct tunnels *tunnels_create(struct loop *loop, bool far, const struct tunnels_ops *ops,
                               void *arg);
void tunnels_destroy(struct tunnels *all);

unsigned tunnels_count(const struct tunnels *all);
bool tunnels_have_room(const struct tunnels *all);

/* Takes FD, which called on the listener of forward number FORWARD. There must be room. */
void tunnels_adopt(struct tunnels *all, int fd, unsigned forward);

/* For the other end's OPEN, and for its later messages. False: it has broken the protocol. */
bool tunnels_connect(struct tunnels *all, unsigned id, const char *host, unsigned port);
bool tunnels_take(struct tunnels *all, const forward_msg *msg);

/* For OPEN too: FD has begun to connect to TARGET, or is -1 for FAILURE. It is sent FIRST before
 * the other end's data. */
bool tunnels_attach(struct tunnels *all, unsigned id, int fd, const struct buf *first,
                    const char *target, const struct error *failure);

/* A message as a record. */
void tunnels_put_msg(struct buf *out, const forward_msg *msg);
enum wire_result tunnels_take_msg(struct buf *in, forward_msg *msg);
