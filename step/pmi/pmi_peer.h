/* The inside of pmi_host.h: what its two protocols have in common. */
#pragma once

#include "lib/util/strv.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/pmi/mapping.h"
#include "step/pmi/pmi_host.h"
#include "step/pmi/pmi_store.h"

enum {
    PMI_KEY_MAX = 256,
    PMI_VALUE_MAX = MAPPING_MAX + 1
};

/* init leads from NEW to READY and finalize back, so a script can run one program after another.
 * Each of the others is entered from READY, and leads back to it. */
enum pmi_phase {
    PMI_NEW,
    PMI_READY,
    PMI_IN_BARRIER,
    PMI_IN_SPAWN, /* between the lines of one */
    PMI_IN_CALL,
    PMI_AWAITS_ATTRIBUTE
};

struct pmi_peer {
    struct pmi_host *host;
    unsigned rank;
    const struct pmi_protocol *protocol;
    enum pmi_phase phase;
    bool joined;
    struct buf in;

    struct strv fields; /* of the request, keys and values in turn */
    size_t spawn_size;  /* of its lines so far */

    /* While it waits. */
    qt_call_type call;
    const char *command; /* these three are for PMI-2 */
    char *thread, *attribute;
};

struct pmi_host {
    const qt_map *map;
    const struct pmi_host_ops *ops;
    void *arg;
    char name[MPI_BOOTSTRAP_NAME_MAX];

    struct pmi_peer *peers; /* by ascending rank */
    unsigned count, in_barrier;

    struct pmi_store space;
    struct buf fresh;            /* what was put here since the last barrier */
    struct pmi_store attributes; /* of this host, for PMI-2 */
};

struct pmi_protocol {
    /* Serves the first request of PEER's input. Returns 1, 0 if it is not whole, or -1. */
    int (*serve)(struct pmi_peer *peer, struct error *err);

    void (*released)(struct pmi_peer *peer, bool complete);
    void (*answered)(struct pmi_peer *peer, const qt_reply *reply);
};

extern const struct pmi_protocol pmi1_protocol, pmi2_protocol;

/* The last value of KEY in the request; empty if it has none. */
const char *pmi_field(const struct pmi_peer *peer, const char *key);

/* These return NULL, or one word for what is wrong. After a call's NULL, PEER waits. */
const char *pmi_put(struct pmi_peer *peer, const char *key, const char *value);
const char *pmi_call_name(struct pmi_peer *peer, qt_call_type type, const char *name,
                          const char *port);
const char *pmi_call_spawn(struct pmi_peer *peer);

/* Has the user told that WHAT is not served. PEER waits for the answer, which is a failure. */
void pmi_call_unserved(struct pmi_peer *peer, const char *what);

/* One word for why a call has failed, or NULL. */
const char *pmi_failure(const qt_reply *reply);

/* The port that a lookup has found, or NULL. */
const char *pmi_port(const qt_reply *reply);

void pmi_enter_barrier(struct pmi_peer *peer);
void pmi_finalize(struct pmi_peer *peer);
