/* The hosts that a job was granted, master first, each once. */
#pragma once

#include "lib/util/error.h"

enum {
    ALLOCATION_HOSTS_MAX = 65535,
    ALLOCATION_NAME_MAX = 255
};

struct allocation;

struct allocation *allocation_create(void);

/* Accepts NULL. Invalidates every name borrowed from A. */
void allocation_destroy(struct allocation *a);

/* Adds SLOTS, which may be 0, to the host NAME. A new host goes last. */
int allocation_add(struct allocation *a, const char *name, unsigned slots, struct error *err);

/* From now on ALIAS means HOST, unless it means a host by its own name. */
void allocation_add_alias(struct allocation *a, unsigned host, const char *alias);

unsigned allocation_hosts(const struct allocation *a);
const char *allocation_name(const struct allocation *a, unsigned host);
unsigned allocation_slots(const struct allocation *a, unsigned host);

/* Where a scheduler grants CPUs apart from slots, a slot is a place for a rank and ranks divide the
 * CPUs. A host has at least one for each slot. */
void allocation_add_cpus(struct allocation *a, unsigned host, unsigned cpus);
unsigned allocation_cpus(const struct allocation *a, unsigned host);

enum {
    HOST_NOT_GRANTED = -1,
    HOST_AMBIGUOUS = -2
};

/* The host that NAME means, in any letter case, with or without its domain. Asks no resolver.
 * Otherwise one of the values above, and ERR lists the hosts that it might have meant. */
int allocation_find(const struct allocation *a, const char *name, struct error *err);

/* The same without aliases or a message, and quick for any number of hosts. */
int allocation_find_own_name(const struct allocation *a, const char *name);
