/* How far the farm has come: a line for the user, samples for the journal, and the summary. */
#pragma once

#include "farm/controller/farm_job.h"

/* Set the first two, and zero the rest. */
struct progress {
    struct farm_core *core;
    const struct task_source_state *source;

    uint64_t began_at, line_at, line_every, sampled_at;
    struct farm_load sampled;

    /* The rate is taken since the older one. */
    struct progress_mark {
        uint64_t at, ended;
    } marks[2];
};

void progress_start(struct progress *p);

/* Several times a second. */
void progress_tick(struct progress *p);

/* Appends how many tasks have ended in each way. UNWRITTEN of those that succeeded are told apart.
 */
void progress_summarize(const struct progress *p, uint64_t unwritten, struct buf *out);

/* The last sample, and the summary. */
void progress_finish(struct progress *p, int status);
