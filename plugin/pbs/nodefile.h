/* PBS_NODEFILE: one host name for each MPI process. A host can recur after another, and with
 * mpiprocs=0 the job script's host is absent, or the file is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pe/allocation.h"
#include "pe/placement.h"

struct nodefile;

/* The caller owns the result. On failure ERR gives PATH, the line and what was expected. */
struct nodefile *nodefile_parse(const char *text, size_t len, const char *path, struct error *err);
struct nodefile *nodefile_read(const char *path, struct error *err);

/* Accepts NULL. */
void nodefile_destroy(struct nodefile *nf);

/* Each host once, in the order of its first entry, with a slot for each entry. Borrowed. */
const struct allocation *nodefile_hosts(const struct nodefile *nf);

/* The task manager's number for HOST of nodefile_hosts(): the index of its first entry. */
unsigned nodefile_node_id(const struct nodefile *nf, unsigned host);

/* The host of nodefile_hosts() that an entry names, or -1 past the last entry. */
int nodefile_host_of_entry(const struct nodefile *nf, uint64_t entry);

/* The rule that comes closest to the order of the entries. */
enum placement_rule nodefile_rule(const struct nodefile *nf);

/* Whether it has several hosts, of which one or more has a single line. */
bool nodefile_has_lone_line(const struct nodefile *nf);

/* Whether its only host has this host's name. */
bool nodefile_is_this_host_alone(const struct nodefile *nf);
