/* How a job went, as one word and as one sentence. */
#pragma once

#include "lib/job/job_digest.h"
#include "lib/util/buf.h"

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_WAITING,
    VERDICT_RUNNING,
    VERDICT_SUCCEEDED,
    VERDICT_ENDED, /* with no failure that we saw, and a status that we did not */
    VERDICT_DELETED,

    /* From here on, the job has failed. */
    VERDICT_PARTLY_FAILED, /* its script exited 0 all the same */
    VERDICT_FAILED,
    VERDICT_KILLED,
    VERDICT_OUT_OF_MEMORY,
    VERDICT_TIME_LIMIT,
    VERDICT_CPU_LIMIT,
    VERDICT_OTHER_LIMIT,
    VERDICTS
};

enum verdict verdict_of(const struct job_digest *d);

/* The names are a contract with users. One that this release does not know is VERDICT_UNKNOWN. */
const char *verdict_name(enum verdict v);
enum verdict verdict_from_name(const char *name);

static inline bool verdict_is_failure(enum verdict v)
{
    return v >= VERDICT_PARTLY_FAILED;
}

/* Appends what follows "Job 42 ": printable, and with no full stop. */
void verdict_describe(const struct job_digest *d, struct buf *out);
