/* Whether the job that a farm runs in can ever hold its tasks. A zeroed one has not looked yet. */
#pragma once

#include "farm/controller/farm_job.h"

struct job_room {
    const struct farm_job *job;
    uint64_t introduced_at;
    bool has_passed;
    bool counts_only_working; /* hosts */
};

/* Returns 0 until the job has said what it has, and then 1; or -1 if a task of the farm can never
 * fit. With THOROUGH, a task that turns out later not to fit fails alone. */
int job_room_check(struct job_room *r, const struct farm_job *j, bool thorough, struct error *err);
