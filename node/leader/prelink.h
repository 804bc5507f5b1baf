/* LINK_AHEAD: linking a job's hosts before their first use. An agent holds one of the host's task
 * slots, so that is done only where the scheduler's launcher can still use each of them. */
#pragma once

#include "node/leader/leader.h"

struct prelink *prelink_new(struct leader *l);
void prelink_free(struct prelink *a);

/* A later asker takes the place of an earlier one. */
void prelink_begin(struct prelink *a, struct asker asker);

/* Whether the asker is still there. The script's end then waits for it, since a task that the
 * scheduler starts for a job that is over is accounted as failed. */
bool prelink_is_followed(const struct prelink *a);

/* Returns whether that was the asker. CLIENT 0 stands for all of that node's. */
bool prelink_forget(struct prelink *a, unsigned node, unsigned client);

void prelink_happened(struct prelink *a, enum roster_event event, unsigned node,
                      const struct report *r);
