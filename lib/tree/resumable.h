/* One end of the stream of slips between a farm and a foreman. It outlives its connection: on the
 * next one, whatever was on its way is sent again, and nothing arrives twice. */
#pragma once

#include "lib/job/settings.h"
#include "lib/net/conn.h"
#include "lib/wire/wire.h"

struct tether;

/* None may free the tether. */
struct tether_ops {
    void (*slip)(void *arg, qt_slip *slip);

    /* The connection is gone. WHY is NULL if the other end has left for good. */
    void (*broken)(void *arg, const char *why);

    /* Optional: the backlog may have shrunk. */
    void (*room)(void *arg);
};

/* S gives the heartbeat and the limit on silence. NULL, for a local socket, gives neither. */
struct tether *tether_new(struct loop *loop, const struct settings *s, const struct tether_ops *ops,
                          void *arg);

/* Accepts NULL. */
void tether_free(struct tether *t);

/* Each takes over a connection, in place of any other. */
void tether_attach(struct tether *t, struct conn *c);
void tether_attach_socket(struct tether *t, int fd);

/* The caller bounds the backlog: the bytes that the other end has not acknowledged. */
void tether_send(struct tether *t, const qt_slip *slip);
size_t tether_backlog(const struct tether *t);

/* While it is paused, nothing is read and silence does not count. */
void tether_pause(struct tether *t, bool paused);

/* Tells the other end that we leave for good, after what was sent so far if it fits the window.
 * broken() follows when that end has closed. */
void tether_leave(struct tether *t);
