/* Whether a job runs, as far as its scheduler can say in a few seconds. */
#pragma once

#include "lib/util/error.h"
#include "plugin/scheduler.h"

enum job_standing {
    STANDING_UNKNOWN,
    STANDING_RUNS,
    STANDING_OF_ANOTHER,
    STANDING_WAITS,
    STANDING_GONE
};

/* It blocks. Unless the job runs and is ours, WHY, which may be NULL, gets a sentence. */
enum job_standing job_standing_ask(enum scheduler_kind kind, const char *id, struct error *why);
