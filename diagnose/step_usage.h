/* What a job's steps have used, from its log. */
#pragma once

#include "lib/job/eventlog_history.h"

/* For the last run in LOG, the object of `qtether steps --json`. */
json_t *step_usage_json(const struct job_report *log);
