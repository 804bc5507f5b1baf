/* The answer to "why did this job end?", from our own log and from its scheduler. */
#pragma once

#include "lib/job/eventlog_history.h"
#include "lib/job/job_digest.h"
#include "lib/util/buf.h"

/* Of the runs in LOG, the last is left in D, which the caller frees. EACH, unless it is NULL, gets
 * every one. */
void job_verdict_digest(const struct job_report *log, struct job_digest *d,
                        void (*each)(void *arg, const struct job_report *log,
                                     const struct job_digest *run),
                        void *arg);

/* The "verdict" object of `qtether why --json`, from LOG alone. */
json_t *job_verdict_of_log(const struct job_report *log);

/* The same for the job ID, whose LOG may be NULL, after asking the scheduler. With LOOKS_INSIDE it
 * also asks a job that runs, for which root may give up its rights. */
json_t *job_verdict_ask(const char *id, const struct job_report *log, bool looks_inside);

/* Appends to OUT the steps and the farm's tasks that failed in LOG's last run, with the details. */
void job_verdict_failed_work(const struct job_report *log, struct buf *out);

/* The same for one: a line, and indented below it what else is known. */
void job_verdict_add_failure(const json_t *event, struct buf *out);
