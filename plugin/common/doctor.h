/* One run of `qtether doctor`, as a scheduler's admin facet sees it. */
#pragma once

#include "lib/job/settings.h"
#include "plugin/common/findings.h"
#include "plugin/common/submit.h"

struct exam {
    struct findings *findings;
    struct settings settings;
    struct strv hosts; /* those named; else the job's; else filled by the scheduler's examine() */
    bool hosts_named;
    bool no_jobs;          /* submit none to try the rsh pair */
    const struct job *job; /* the one that we run in, or NULL */
    unsigned burst;        /* connections to each host at once, or 0 */
    const char *pe;        /* for the trial job, or NULL */
    uint64_t wait_ms;      /* for the trial job */
};

/* The job of `qtether doctor --job`. */
struct trial {
    char *const *argv;     /* what it runs */
    const char *directory; /* where it runs */
    const char *out, *err; /* plain file names, in that directory */
    struct batch_job job;
};
