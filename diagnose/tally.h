/* Trouble over many jobs, counted by cause, by host and by pair of hosts. */
#pragma once

#include "lib/job/eventlog_history.h"
#include "lib/util/table.h"

enum tally_by {
    TALLY_BY_CAUSE,
    TALLY_BY_HOST,
    TALLY_BY_PAIR,
    TALLY_WAYS
};

/* The keys "causes", "hosts" and "pairs" of `qtether why --json`. */
json_t *tally_create(const struct eventlog_history *h);

/* Fills T with at most LIMIT rows, worst first, and returns how many more there are. */
size_t tally_table(const json_t *tally, enum tally_by by, size_t limit, struct table *t);
const char *tally_title(enum tally_by by);
