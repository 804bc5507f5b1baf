/* Which id each task of a changed file gets. It does no I/O.
 *
 * A task keeps the id that its hash had: that of its own position first, and otherwise the lowest.
 * One that is new takes the place of a task that is gone, so that an edited line keeps its id, and
 * otherwise an id that was never used. Equal tasks have their ids in rising order. */
#pragma once

#include "farm/controller/resume.h"

/* An id for each of the COUNT tasks with these HASHES, for free(). */
NEVER_NULL uint32_t *task_matching_ids(const struct resume *past, const uint64_t *hashes,
                                       size_t count);
