/* The chain of tasks that ended a farm's run: the last task, the one whose end released it, and so
 * on back. */
#pragma once

#include "diagnose/journal_tasks.h"
#include "diagnose/journal_timeline.h"

/* The "critical_path" of the run in which LAST has just ended. It is also marked in TIMELINE. */
NEVER_NULL json_t *critical_path_json(struct journal_tasks *tasks, uint64_t last,
                                      struct journal_timeline *timeline);
