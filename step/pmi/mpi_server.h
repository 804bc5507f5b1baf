/* What the services for PMI and PMIx share: the exchange with qtether run. */
#pragma once

#include "step/common/step_helper.h"

struct mpi_server;

/* Valid from start() to stop(). */
struct mpi_server_setup {
    struct loop *loop;
    const qt_map *map;
    unsigned host; /* in the map */
};

/* All are called on the loop, with what start() returned. */
struct mpi_server_ops {
    /* Returns NULL with ERR if it cannot serve. */
    void *(*start)(struct mpi_server *s, const struct mpi_server_setup *setup, struct error *err);

    /* RANK's socket, or the one listener for all ranks. */
    void (*take_socket)(void *self, unsigned rank, int fd);

    /* Every host has fenced, and DATA, which it may empty, is what they gave. */
    void (*release)(void *self, struct buf *data);

    /* Optional: RANK has ended, so take what it has still sent. */
    void (*drain)(void *self, unsigned rank);

    void (*stop)(void *self);

    /* Optional: a FETCH call, OTHER_WORLD or WORLD_GONE. */
    void (*take_other)(void *self, const qt_step_content *content);
};

/* For a struct step_service that is started by MAP. */
struct mpi_server *mpi_server_create(struct step_helper *h, const struct mpi_server_ops *ops);
void mpi_server_take(void *server, qt_step_msg *step_msg);
void mpi_server_take_fd(void *server, const struct handed_fd *handed);
void mpi_server_destroy(void *server);

/* These may be called from any thread. */
void mpi_server_changed(struct mpi_server *s, unsigned rank, qt_mpi_state state);
void mpi_server_fence(struct mpi_server *s, const char *data, size_t len);
void mpi_server_abort(struct mpi_server *s, unsigned rank, int code);
void mpi_server_fail(struct mpi_server *s, const char *text);
void mpi_server_reply(struct mpi_server *s, const qt_reply *reply);

/* So may this. It sets the call's id. REPLIED is called once, on the loop; with NULL if the server
 * has stopped first. Returns false, and calls nothing, if CALL is too large or too many are open.
 */
bool mpi_server_call(struct mpi_server *s, const qt_call *call,
                     void (*replied)(void *arg, const qt_reply *reply), void *arg);
