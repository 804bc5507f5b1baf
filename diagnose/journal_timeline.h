/* Each host's attempts over the time of one run of a farm, for a picture. Its size has a bound:
 * many attempts are merged into columns of time, and many hosts into one row. */
#pragma once

#include "diagnose/journal_attempt.h"

struct journal_timeline;

NEVER_NULL struct journal_timeline *journal_timeline_new(void);

/* A step is put on all of its hosts. */
void journal_timeline_take(struct journal_timeline *t, const struct journal_attempt *a);

/* After all others, the attempts of the critical path again, in order. Their records are not used.
 */
void journal_timeline_take_critical(struct journal_timeline *t, const struct journal_attempt *a);

/* Frees T. Returns NULL if it is empty, and otherwise an object with "hosts", an array of rows in
 * the order of their names, and the row "path" if there is one.
 *
 * A row has a "host", unless it is that of the remaining hosts, and "marks", in the order of their
 * starts: "id", "name", "outcome" (a number), "from_ms", "to_ms", "slots", "lane" from 0, and
 * "link" from 1 on the critical path. No two overlap in one of the row's "lanes".
 *
 * If the object has "column_ms", attempts are merged. A row then has "busy", its mean number of
 * busy slots in each column, and "ends", a bit for each outcome in that column. Only the tasks of a
 * short critical path have marks. */
json_t *journal_timeline_finish(struct journal_timeline *t);
