/* One job's log, retold. */
#pragma once

#include "lib/job/eventlog_history.h"
#include "lib/util/table.h"

/* Appends one line, without its end: when the job ran, and how much went wrong. */
void story_summary(const struct story *s, struct buf *out);

/* Fills T with the events in order. Like events that follow closely share a row. */
void story_table(const struct story *s, struct table *t);

/* Appends the failure reports, then those of the trouble that passed or has not yet. */
void story_reports(const struct story *s, struct buf *out);

/* An element of "jobs" in `qtether why --json`. */
json_t *story_json(const struct story *s);
