/* Binding this host's ranks as their steps ask. The topology comes from qtether-topology, when a
 * step first needs it, so that the agent never loads hwloc. */
#pragma once

#include "node/agent/binding.h"
#include "node/common/node.h"

struct core_claim {
    struct binding binding;
    bool holds_units;
};

/* LEARNT is called when rank_cores_ready() may have changed. */
struct rank_cores *rank_cores_new(struct node *n, void (*learnt)(void *arg), void *arg);
void rank_cores_free(struct rank_cores *all);

/* Whether all is known that STEP's ranks need. If not, it is being found out. */
bool rank_cores_ready(struct rank_cores *all, const qt_step *step);

/* For a rank of STEP with its own VARIABLES, inside a rank that has AROUND, which may be NULL.
 * Returns NULL if it is not to be bound. If STEP insists, OWNER is told why, unless that is NULL.
 */
struct core_claim *rank_cores_claim(struct rank_cores *all, const qt_step *step,
                                    const struct core_claim *around, char *const *variables,
                                    const struct asker *owner);

/* Accepts NULL. */
void rank_cores_release(struct rank_cores *all, struct core_claim *claim);
