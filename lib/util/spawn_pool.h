/* spawn() for a loop that starts many children at once. fork() copies the caller's page tables, and
 * both sides then fault their pages in again, which costs as much as a short program. So a few
 * threads call vfork() instead, and the loop waits only until the child exists. */
#pragma once

#include "lib/util/spawn.h"

/* As spawn(), which it calls while no thread is free. S has an ENV and IDS, and its ARG is ARG_SIZE
 * bytes without pointers. The kernel counts our peak of memory as the least peak of such a child.
 * Only one thread may call it. */
pid_t spawn_pooled(const struct spawn *s, size_t arg_size, int *outcome, struct error *err);
