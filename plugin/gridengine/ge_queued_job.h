/* A job that qmaster still has, as qstat -xml -j describes it. */
#pragma once

#include <stdint.h>

#include "lib/util/error.h"
#include "lib/util/strv.h"

/* Appends to XML what qstat says of JOB, "42" or "42.7". Returns 1 if the job is known, 0 if it is
 * not, or -1. It blocks. */
int ge_queued_job_ask(const char *job, uint64_t deadline, struct buf *xml, struct error *err);

/* Appends the options with which qsub would ask for the same hard resources, queues and slots. */
void ge_queued_job_restate(const char *xml, struct strv *options);

/* The value of the limit NAME for a job with those OPTIONS in QUEUE, as "all.q@n1": its own
 * request, or else the queue's. NULL if there is none. It blocks, and the caller frees the result.
 */
char *ge_limit_of(const char *name, char *const *options, const char *queue, uint64_t deadline);
