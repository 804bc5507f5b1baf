/* Watches the job script's process. The job ends with it; and Grid Engine suspends a job by
 * stopping it alone, so the rest is up to us. */
#pragma once

#include "plugin/common/starter.h"

struct script_ops {
    void (*found)(void *arg, pid_t pid);
    void (*stopped)(void *arg, bool stopped);
    void (*ended)(void *arg);
};

/* With PID 0, the scheduler is asked until the script has started. */
struct script *script_watch(struct loop *loop, const struct scheduler_start *scheduler, pid_t pid,
                            const struct script_ops *ops, void *arg);

/* Accepts NULL. */
void script_free(struct script *s);

/* PID runs under the script, so that has started. If the scheduler does not name it, the leader
 * of PID's session is taken for it. */
void script_hint(struct script *s, pid_t pid);
