/* LINK_AHEAD: linking a job's hosts before its script runs. An agent holds one of the host's task
 * slots, so that is done only where a real qrsh -inherit can still run in each of the job's slots.
 */
#pragma once

#include "node/leader/leader.h"

struct ahead *ahead_new(struct leader *l);
void ahead_free(struct ahead *a);

/* A later asker takes the place of an earlier one. */
void ahead_begin(struct ahead *a, struct asker asker);
void ahead_happened(struct ahead *a, enum roster_event event, unsigned node,
                    const struct report *r);
