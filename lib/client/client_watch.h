/* A client on the event loop: what is queued on it is written in the same turn, and what arrives is
 * handed to its tasks and requests. */
#pragma once

#include "lib/client/client.h"
#include "lib/util/loop.h"

struct client_watch;

/* RECEIVED is optional, and gets each message after those. LOST is called once, when the connection
 * is over. Neither may free the watch. C outlives it. */
struct client_watch *client_watch_new(struct loop *loop, struct client *c,
                                      void (*received)(void *arg, const qt_msg *msg),
                                      void (*lost)(void *arg, const struct report *r), void *arg);

/* Accepts NULL. */
void client_watch_free(struct client_watch *w);
