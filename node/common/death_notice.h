/* A reset connection does not tell a dead process from a firewall. So a node leaves its briefing
 * in a memory file that it shares with its keeper, and if it dies the keeper runs its program once
 * more, with --died, to say so under the job's key. */
#pragma once

#include "node/common/node.h"

/* WELCOME is one encoded frame. Does nothing where there is no keeper. */
void death_notice_write(unsigned node, const struct buf *welcome);

/* Fills in N as node_start() needs it, less its loop and role. Fails if none was written. */
int death_notice_read(struct node *n, struct error *err);

/* The same from a briefing. N->id must be set. */
int briefing_apply(const qt_briefing *briefing, struct node *n, struct error *err);

/* What became of the process, from the argument of --died. */
void death_notice_describe_death(const struct node *n, const char *status, struct report *r);
