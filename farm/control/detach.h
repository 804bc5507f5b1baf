/* --detach: the farm is a child in a session of its own. Its parent, the user's command, stays
 * until the farm is under way or has failed. A process does this once, and the calls block. */
#pragma once

#include "farm/controller/farm_options.h"
#include "lib/util/error.h"

/* Before any thread. Returns 0 in the farm, or -1; the parent exits. A task file that is no regular
 * file is first read to its end, and O then names stdin. */
int detach_begin(struct farm_options *o, struct error *err);

/* Before the farm starts a child: gives up the terminal, and all else that it has inherited. Output
 * that does not go to a file goes to one beside the journal from now on. */
int detach_let_go(const struct farm_options *o, struct error *err);

/* Lets the parent succeed. It does not block, and does nothing if there is no parent. */
void detach_release(void);
