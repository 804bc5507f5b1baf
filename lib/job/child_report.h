/* Why a task's process could not be started, or why it was killed. */
#pragma once

#include "lib/job/report.h"
#include "lib/util/spawn.h"

/* PROGRAM and CWD are read only if F is about them. */
void child_report_failure(struct report *r, const char *host, const struct spawn_failure *f,
                          const char *program, const char *cwd);

/* For a task that we have killed since it HELD more bytes than its own LIMIT. */
void child_report_over_limit(struct report *r, const char *host, uint64_t held, uint64_t limit);

/* The kernel does not say whom it kills for memory, but it counts them, for any cgroup too. */
struct oom_watch {
    uint64_t kills[2]; /* at the last sample, and at the one before */
    uint64_t sampled_at;
};

enum {
    OOM_WATCH_MS = 2000
};

/* Call it, first on a zeroed watch, when a task starts and every OOM_WATCH_MS while any runs. */
void oom_watch_sample(struct oom_watch *w, uint64_t now);

/* For a task that has just come to that END, and that we did not kill. Returns false, and leaves R
 * alone, unless it was killed for memory or at the limit on CPU time that we have too. The soft and
 * the hard one may have CPU_LIMIT_NAMES. */
bool child_report_kill(struct report *r, const char *host, const struct spawn_end *end,
                       const struct oom_watch *w, const char *const cpu_limit_names[2]);
