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

struct resource_units {
    unsigned *numbers;
    unsigned count;
};

/* What one plan holds. Zeroed, it holds nothing. */
struct resource_share {
    unsigned *ranks_on;                          /* for each host */
    struct resource_units units[RESOURCE_KINDS]; /* host after host */
    unsigned loan_host, borrowed[RESOURCE_KINDS];
    bool within_loan;
};

/* Units on one host that are taken, and that their holder lets one more plan use. They are free
 * again when both have given them back. */
struct resource_loan {
    unsigned host;
    struct resource_units units[RESOURCE_KINDS];
};

/* The hosts have nothing until it is added, which is done before any of that kind is taken. */
struct resources *resources_create(unsigned hosts);
void resources_add(struct resources *r, enum resource_kind kind, unsigned host, unsigned units);

/* Accepts NULL. */
void resources_destroy(struct resources *r);

unsigned resources_hosts(const struct resources *r);
bool resources_all_slots_taken(const struct resources *r);

/* Whether PLAN would fit if nothing were taken. If so, RANKS_ON says how. */
bool resources_could_fit(const struct resources *r, const struct plan *plan, unsigned *ranks_on);

/* Whether all of PLAN fits into LOAN, of which only the counts matter. Accepts NULL. */
bool resources_fit_in_loan(const struct plan *plan, const struct resource_loan *loan);

/* Takes the units of LOAN, which may be NULL, and then the lowest free ones for PLAN into SHARE.
 * Returns false if those are too few. Unlike the others, devices are never oversubscribed. */
bool resources_take(struct resources *r, const struct plan *plan, const struct resource_loan *loan,
                    struct resource_share *share);

unsigned resources_total(const struct resources *r, enum resource_kind kind, unsigned host);

/* Those of SHARE's units that lie on HOST, and of these the ones of its rank number LOCAL_RANK
 * there. Both results borrow from SHARE. */
struct resource_units resources_on_host(const struct resources *r, const struct plan *plan,
                                        const struct resource_share *share, enum resource_kind kind,
                                        unsigned host);
struct resource_units resources_of_rank(struct resource_units on_host, unsigned each,
                                        unsigned local_rank);

/* How many of them it has not borrowed. */
unsigned resources_owned(const struct resources *r, const struct plan *plan,
                         const struct resource_share *share, enum resource_kind kind,
                         unsigned host);

/* Gives back what was taken for PLAN, and leaves SHARE zeroed. */
void resources_give_back(struct resources *r, const struct plan *plan,
                         struct resource_share *share);
