/* Tells one bad node from a bad sender and from a busy network. */
#pragma once

#include "lib/job/eventlog_history.h"

/* The "pattern" object of `qtether why --json`. */
json_t *pattern_find(const struct eventlog_history *h);
