/* Tells the leader who holds the memory on a host that nears its limit. A scheduler that kills the
 * job for it leaves no time to find out, so this looks ahead, with a five-hundredth of a core. */
#pragma once

#include "node/common/node.h"

struct memory_watch *memory_watch_new(struct node *n);

/* Accepts NULL. */
void memory_watch_free(struct memory_watch *w);

/* Watches ROOT and its descendants from now on; for 0, nothing. It rests if they have no limit. */
void memory_watch_follow(struct memory_watch *w, pid_t root);
