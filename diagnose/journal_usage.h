/* What a farm's tasks have used, in groups of like tasks: those whose names differ only in their
 * digits, or else those that state the same resources. A zeroed set is empty. */
#pragma once

#include "diagnose/journal_attempt.h"
#include "lib/util/buf.h"
#include "lib/util/hashmap.h"

struct journal_usage {
    struct hashmap groups;
    struct buf key;
    size_t named;
    uint64_t left_out;     /* attempts, beyond the bound on groups */
    unsigned nameless_run; /* the last run that ends while a task with no group of its own runs */
    uint64_t nameless_ms;  /* the longest that such a task had run */
};

void journal_usage_take(struct journal_usage *u, const struct journal_attempt *a);

/* Gives FARM "usage", if any attempt was measured. It is the last use of U. */
void journal_usage_finish(struct journal_usage *u, unsigned last_run, json_t *farm);
