/* A world's MPI servers, one on each host, and the fences between them. They are started only when
 * a rank calls on one, so a step without MPI costs nothing and needs no flag. Those of spawned
 * ranks are started unasked. */
#pragma once

#include "step/controller/helpers.h"

struct mpi;

struct mpi_events {
    /* The step cannot go on. HOW completes "rank 3 on n2: ", and is NULL if its exit says all. */
    void (*rank_failed)(void *arg, unsigned rank, int status, const char *how);
    void (*trouble)(void *arg, const struct report *r);

    /* RANK has exited 0 after MPI_Init, without MPI_Finalize. */
    void (*rank_left)(void *arg, unsigned rank);

    /* As in step_msg.x. The call's rank is one of the world's. */
    void (*called)(void *arg, unsigned node, const qt_call *call);
    void (*replied)(void *arg, const qt_reply *reply);

    /* The servers for PMIx have started, and know of no other world. */
    void (*wants_maps)(void *arg);
};

/* HELPERS serve PMI-1 and PMI-2, and stay the caller's. PMIx has helpers of its own. */
struct mpi *mpi_create(const struct step_spec *spec, struct step_helpers *helpers,
                       const struct mpi_events *events, void *arg);
void mpi_destroy(struct mpi *m);

/* Give it every message that the client receives. */
void mpi_handle(struct mpi *m, const qt_msg *msg);

/* Each rank ends once, whether it has started or not. */
void mpi_rank_started(struct mpi *m, unsigned rank);
void mpi_rank_ended(struct mpi *m, unsigned rank, bool failed);

bool mpi_rank_has_ended(const struct mpi *m, unsigned rank);

/* Once a rank has joined or called: the QT_MPI_ bit of what it uses, and a message for that server
 * on NODE. */
unsigned mpi_interface(const struct mpi *m);
void mpi_send(struct mpi *m, unsigned node, qt_step_content content);

/* Tell the servers for PMIx, if they run, that another world has come or gone. */
void mpi_introduce(struct mpi *m, const struct mpi *other);
void mpi_forget(struct mpi *m, uint64_t world);

/* Whether any rank has turned out to use MPI, or was spawned. */
bool mpi_in_use(const struct mpi *m);

/* If some ranks keep others waiting at the first barrier, names them and returns true. */
bool mpi_describe_late(const struct mpi *m, struct buf *out);

/* The same at any barrier that we serve. After the first, only hosts are known, so it names all the
 * ranks of those that have not come. */
void mpi_describe_barrier(const struct mpi *m, struct buf *out);

/* Every rank has ended. The helpers for PMIx exit once they have said how each left them. */
void mpi_close(struct mpi *m);
bool mpi_closed(const struct mpi *m);
