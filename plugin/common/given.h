/* Tells what the scheduler or the site gave this host from what the user has set since. The first
 * kind must not displace another host's own values, and the second must. */
#pragma once

#include "lib/job/job.h"
#include "lib/util/buf.h"

/* Moves from ENVIRONMENT to UNCHANGED each variable that still has the value that it was given on
 * this host. Both are packed as by strv_pack(). The first call in a process reads files. */
void given_sort(const struct job *job, struct buf *environment, struct buf *unchanged);
