/* How a rank reaches an MPI server that does not run yet.
 *
 * The agent gives each rank a connected socket for PMI, and the address of a listening one for
 * PMIx. Only when a rank uses either is a server started, in a helper to which the agent hands
 * those sockets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/strv.h"

enum {
    MPI_BOOTSTRAP_PMI_FD = 99, /* out of the way of a script's own descriptors */
    MPI_BOOTSTRAP_NAME_MAX = 40,
    MPI_BOOTSTRAP_REUSABLE_MAX =
        256 /* ranks of a step on a host, whose users share 4096 terminals */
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

/* Makes the server's end of a rank's PMI connection, and then the rank's. Returns 0 or an errno.
 *
 * MPICH before release 5 calls shutdown() in MPI_Finalize, which spoils a socket for the rank's
 * next program. So a REUSABLE one is a raw pseudo-terminal, if one can be had. */
int mpi_bootstrap_connect(bool reusable, int ends[2]);

/* Sets RANK's variables in ENV. A user's own tuning of an MPI stays. */
void mpi_bootstrap_variables(const struct mpi_offer *c, unsigned rank, struct strv *env);
