/* A site's rates as tables, for the terminal and the page alike. */
#pragma once

#include "cmd/why/answer.h"
#include "lib/util/table.h"

enum rates_by {
    RATES_BY_CAUSE,
    RATES_BY_HOST,
    RATES_BY_PAIR,
    RATES_BY_PE,
    RATES_BY_USER,
    RATES_WAYS
};

/* Appends lines on how many jobs there were, how they ended, and what could not be read. */
void rates_view_summary(const struct why_answer *a, struct buf *out);

/* Fills T with at most LIMIT rows, worst first, and returns how many more there are. */
size_t rates_view_table(const json_t *rates, enum rates_by by, size_t limit, struct table *t);
const char *rates_view_title(enum rates_by by);
