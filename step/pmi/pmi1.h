/* One host's server for the PMI-1 wire protocol (Flux RFC 13). It does no I/O. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/wire/step_msg.h"

enum {
    PMI1_LINE_MAX = 4096,
    PMI1_STORE_MAX = 128 << 20 /* beyond it, a put fails */
};

struct pmi1;

/* None may call back into the server. */
struct pmi1_ops {
    void (*reply)(void *arg, unsigned rank, const char *line, size_t len);

    /* RANK has entered its first barrier, or finalized. */
    void (*changed)(void *arg, unsigned rank, qt_mpi_state state);

    /* All of this host's ranks are in the barrier, and have put this since the last one. */
    void (*fence)(void *arg, const char *data, size_t len);

    void (*abort)(void *arg, unsigned rank, int code);
};

/* Serves the ranks that MAP puts on its host number HOST. MAP is borrowed. */
struct pmi1 *pmi1_create(const qt_map *map, unsigned host, const struct pmi1_ops *ops, void *arg);

/* Accepts NULL. */
void pmi1_destroy(struct pmi1 *p);

/* Bytes from RANK's socket. After a failure the rank is to be given no more. */
int pmi1_receive(struct pmi1 *p, unsigned rank, const char *data, size_t len, struct error *err);

/* Every host has fenced, and DATA is what they gave, joined. */
void pmi1_release(struct pmi1 *p, const char *data, size_t len);
