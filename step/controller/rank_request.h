/* What the placement options ask of this job's allocation. */
#pragma once

#include "pe/allocation.h"
#include "pe/plan.h"
#include "step/controller/run_options.h"

struct rank_request {
    struct plan plan;
    unsigned host_count; /* in the allocation; the length of each array */
    unsigned *slots;     /* what -c divides: the allocation's CPUs */
    unsigned *limits;    /* the plan's */
    unsigned *ranks_on;  /* where the ranks go if no other step is running */
};

/* LOST names the hosts that the job has given up, and JOB_RULE is the scheduler's allocation rule.
 * Fails if the job can never hold the step, and ERR
 * then says what was asked and what was granted. Free R in either case. */
int rank_request_make(struct rank_request *r, const struct run_options *o,
                      const struct allocation *a, const struct strv *lost, const char *job_rule,
                      struct error *err);
void rank_request_free(struct rank_request *r);
