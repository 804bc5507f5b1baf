/* One host's server for the wire protocols of PMI-1 (Flux RFC 13) and PMI-2. A rank chooses
 * between them each time that it begins. It does no I/O. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/wire/step_msg.h"

enum {
    PMI1_LINE_MAX = 4096,
    PMI_REQUEST_MAX = 256 << 10, /* of PMI-2, or all the lines of a spawn */
    PMI_STORE_MAX = 128 << 20    /* beyond it, a put fails */
};

struct pmi_host;

/* None may call back into the server. */
struct pmi_host_ops {
    void (*reply)(void *arg, unsigned rank, const char *text, size_t len);

    /* RANK has entered its first barrier, or finalized. */
    void (*changed)(void *arg, unsigned rank, qt_mpi_state state);

    /* All of this host's ranks are in the barrier, and have put this since the last one. */
    void (*fence)(void *arg, const char *data, size_t len);

    void (*abort)(void *arg, unsigned rank, int code);

    /* Its rank makes no other until pmi_host_answer(). */
    void (*call)(void *arg, const qt_call *call);
};

/* Serves the ranks that MAP puts on its host number HOST. MAP is borrowed. */
struct pmi_host *pmi_host_create(const qt_map *map, unsigned host, const struct pmi_host_ops *ops,
                                 void *arg);

/* Accepts NULL. */
void pmi_host_destroy(struct pmi_host *p);

/* Bytes from RANK's socket. After a failure the rank is to be given no more. */
int pmi_host_receive(struct pmi_host *p, unsigned rank, const char *data, size_t len,
                     struct error *err);

/* Every host has fenced, and DATA is what they gave, joined. */
void pmi_host_release(struct pmi_host *p, const char *data, size_t len);

void pmi_host_answer(struct pmi_host *p, unsigned rank, const qt_reply *reply);
