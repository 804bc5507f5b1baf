/* What a job has on each host for its steps to divide, and which of it is taken. Each kind comes
 * in units that are numbered from 0 on each host. */
#pragma once

#include "pe/plan.h"

enum resource_kind {
    RESOURCE_SLOTS,
    RESOURCE_PLACES, /* one for each rank; a host that has none has no such limit */
    RESOURCE_DEVICES,
    RESOURCE_KINDS
};

struct resources;

/* What one plan holds. Zeroed, it holds nothing. */
struct resource_share {
    unsigned *ranks_on; /* for each host */
    struct {
        unsigned *numbers; /* host after host */
        unsigned count;
    } units[RESOURCE_KINDS];
};

/* The hosts have nothing until it is added, which is done before anything is taken. */
struct resources *resources_create(unsigned hosts);
void resources_add(struct resources *r, enum resource_kind kind, unsigned host, unsigned units);

/* Accepts NULL. */
void resources_destroy(struct resources *r);

unsigned resources_hosts(const struct resources *r);
bool resources_all_slots_taken(const struct resources *r);

/* Whether PLAN would fit if nothing were taken. If so, RANKS_ON says how. */
bool resources_could_fit(const struct resources *r, const struct plan *plan, unsigned *ranks_on);

/* Takes the lowest free units for PLAN into SHARE. Returns false if too few are free. Unlike
 * the others, devices are never oversubscribed. */
bool resources_take(struct resources *r, const struct plan *plan, struct resource_share *share);

/* Gives back what was taken for PLAN, and leaves SHARE zeroed. */
void resources_give_back(struct resources *r, const struct plan *plan,
                         struct resource_share *share);
