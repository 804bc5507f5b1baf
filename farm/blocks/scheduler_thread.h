/* One errand to the scheduler, on a thread of its own. */
#pragma once

#include "lib/util/loop.h"
#include "plugin/common/submit.h"

/* The caller allocates it with errand_new() and fills in what its kind needs. */
struct errand {
    enum errand_kind {
        ERRAND_SUBMIT, /* SCRIPT with ARGS; sets the first job's id */
        ERRAND_LOOK,   /* at JOBS; a block's own last words in its log replace the scheduler's */
        ERRAND_REMOVE  /* JOBS, and their logs */
    } kind;
    const struct scheduler_submit *system;
    struct strv args;
    char *script;

    size_t count;
    struct batch_job *jobs;
    unsigned *blocks; /* the farm's number for each job */
    struct strv logs; /* likewise */

    bool failed;
    struct error err;

    void (*done)(void *arg, const struct errand *e); /* private */
    void *arg;                                       /* private */
};

/* With room for ROOM jobs. */
struct errand *errand_new(enum errand_kind kind, const struct scheduler_submit *system,
                          size_t room);

/* The errand is freed after DONE, or at its end if the work is abandoned. */
struct work *errand_start(struct errand *e, struct loop *loop,
                          void (*done)(void *arg, const struct errand *e), void *arg);
