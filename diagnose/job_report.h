/* One job's log, retold. */
#pragma once

#include "lib/job/eventlog_history.h"
#include "lib/util/table.h"

/* Appends one line, without its end: when the job ran, and how much went wrong. */
void job_report_summary(const struct job_report *s, struct buf *out);

/* Fills T with the events in order. Like events that follow closely share a row. */
void job_report_table(const struct job_report *s, struct table *t);

/* Appends the failure reports, then those of the trouble that passed or has not yet. */
void job_report_reports(const struct job_report *s, struct buf *out);

/* An element of "jobs" in `qtether why --json`. */
json_t *job_report_json(const struct job_report *s);
