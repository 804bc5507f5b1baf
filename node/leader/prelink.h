/* LINK_AHEAD: linking a job's hosts before its script runs. An agent holds one of the host's task
 * slots, so that is done only where the scheduler's launcher can still use each of them. */
#pragma once

#include "node/leader/leader.h"

struct prelink *prelink_new(struct leader *l);
void prelink_free(struct prelink *a);

/* A later asker takes the place of an earlier one. */
void prelink_begin(struct prelink *a, struct asker asker);
void prelink_happened(struct prelink *a, enum roster_event event, unsigned node,
                      const struct report *r);
