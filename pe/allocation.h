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

unsigned allocation_hosts(const struct allocation *a);
const char *allocation_name(const struct allocation *a, unsigned host);
unsigned allocation_slots(const struct allocation *a, unsigned host);

enum {
    HOST_NOT_GRANTED = -1,
    HOST_AMBIGUOUS = -2
};

/* The host that NAME means, in any letter case, with or without its domain. Asks no resolver.
 * Otherwise one of the values above, and ERR lists the hosts that it might have meant. */
int allocation_find(const struct allocation *a, const char *name, struct error *err);
