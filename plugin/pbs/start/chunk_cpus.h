/* The CPUs that a job's chunks hold on each host. The node file shows only their mpiprocs. */
#pragma once

#include "plugin/pbs/nodefile.h"

/* Adds them to the hosts of A, which has those of NF. SELECT is the job's, whose chunks are in the
 * order of NF's entries. Where the two do not match, as after a site's default mpiprocs, it adds
 * nothing. */
void chunk_cpus_add(const char *select, const struct nodefile *nf, struct allocation *a);

/* The same, with the select that the server has. It blocks, for two seconds at most. */
void chunk_cpus_ask(const struct nodefile *nf, struct allocation *a);
