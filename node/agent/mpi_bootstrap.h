/* How a rank reaches an MPI server that does not run yet.
 *
 * The agent gives each rank a connected socket for PMI-1, and the address of a listening one for
 * PMIx. Only when a rank uses either is a server started, in a helper to which the agent hands
 * those sockets. */
#pragma once

#include <stdint.h>

#include "lib/util/strv.h"

enum {
    MPI_BOOTSTRAP_PMI_FD = 99, /* out of the way of a script's own descriptors */
    MPI_BOOTSTRAP_NAME_MAX = 40,
};

#define MPI_BOOTSTRAP_SERVER "qtether" /* the PMIx server's own namespace */

struct mpi_offer {
    uint64_t step;
    unsigned size;
    const char *host;
    unsigned mpi;       /* QT_MPI_ bits */
    unsigned pmix_port; /* on loopback */
    char *const *given; /* the user's environment */
};

/* The name of the step's PMI key space and PMIx namespace. It is known only to the step's owner. */
void mpi_bootstrap_name(uint64_t step, char name[MPI_BOOTSTRAP_NAME_MAX]);

/* The step that has this name, or 0. */
uint64_t mpi_bootstrap_step(const char *name);

/* Sets RANK's variables in ENV. A user's own tuning of an MPI stays. */
void mpi_bootstrap_variables(const struct mpi_offer *c, unsigned rank, struct strv *env);
