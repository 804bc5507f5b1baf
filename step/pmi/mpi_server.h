/* What qtether-pmi and qtether-pmix share: the exchange with qtether run. */
#pragma once

#include "lib/util/loop.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/helper/helper.h"

struct server;

/* Valid from start() to stop(). */
struct server_setup {
    struct loop *loop;
    const qt_map *map;
    unsigned host; /* in the map */
    const struct mpi_bootstrap_socket *sockets;
    size_t socket_count;
};

/* All are called on the loop, with what start() returned. */
struct server_ops {
    /* Returns NULL with ERR if it cannot serve. */
    void *(*start)(struct server *s, const struct server_setup *setup, struct error *err);

    /* Every host has fenced, and DATA, which it may empty, is what they gave. */
    void (*release)(void *self, struct buf *data);

    /* Optional: RANK has ended, so take what it has still sent. */
    void (*drain)(void *self, unsigned rank);

    void (*stop)(void *self);
};

int server_main(int argc, char **argv, const struct server_ops *ops);

/* These may be called from any thread. */
void server_changed(struct server *s, unsigned rank, qt_mpi_state state);
void server_fence(struct server *s, const char *data, size_t len);
void server_abort(struct server *s, unsigned rank, int code);
void server_fail(struct server *s, const char *text);
