/* All that `qtether why` has found out, before it is shown in one form or another. */
#pragma once

#include "diagnose/log_finder.h"

struct why_answer {
    struct found_logs found;
    bool looks_into_jobs; /* as for job_verdict_ask() */

    /* Each has "job" and "verdict". First come those of the logs, in their order. */
    json_t *jobs;

    json_t *tally, *rates, *pattern;
};

/* As log_finder_read(), and asks after the jobs that were named. Set the first two. */
bool why_answer_find(struct why_answer *a, char *const *names);
void why_answer_free(struct why_answer *a);

bool why_answer_is_empty(const struct why_answer *a);

/* Appends the lines of the verdict on JOB, one of A->jobs. */
void why_answer_verdict(const json_t *job, struct buf *out);

json_t *why_answer_json(const struct why_answer *a);
