/* What a task has left running when its first process has ended. The worker adopts its tasks'
 * orphans, so one read of its own list of children shows that a task has left none. Any thread may
 * make these calls, and none blocks. */
#pragma once

#include "lib/util/descendants.h"

struct orphans;

/* On the main thread, which must start no child of its own. */
struct orphans *orphans_new(void);
void orphans_free(struct orphans *o);

void orphans_reap(struct orphans *o);

/* How many have died by SIGKILL or SIGTERM. */
unsigned orphans_killed(const struct orphans *o);

/* Whether a process of L, whose first one was reaped, lives and has not left by setsid. For the
 * thread that started it. */
bool orphans_remain(struct orphans *o, const struct lineage *l);
