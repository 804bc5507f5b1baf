/* Submitting the user's own jobs, following them and deleting them. The calls block; see ask.h. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/strv.h"
#include "plugin/scheduler.h"

enum {
    BATCH_ASK_MS = 30000
};

enum batch_state {
    BATCH_WAITING,
    BATCH_RUNNING,
    BATCH_STUCK, /* in a state that it will not leave by itself */
    BATCH_GONE   /* ended, or being deleted */
};

struct batch_job {
    char id[64];

    /* Each can take a command for this job alone. */
    bool wants_reason; /* if it waits */
    bool wants_tag;    /* if it runs */
    bool wants_end;    /* if it is gone */

    enum batch_state state;
    bool copies_output; /* it has ended, and its output files may not be there yet */
    char words[1024];   /* the scheduler's, on why it waits, is stuck or has ended; one line */
    char tag[80];

    /* For WANTS_END. Accounting can lag behind the job's end. */
    bool accounted;
    bool over_limit; /* it was ended for a limit on a resource, which WORDS name */
    char
        peak_host[256]; /* where its processes were killed with the most memory, if that is known */
    uint64_t peak_bytes;
};

struct batch_system {
    enum scheduler_kind kind;

    /* Whether this host belongs to a cluster of this kind. */
    bool (*present)(void);

    /* Runs qsub with ARGS, and sets the job's id. */
    int (*submit)(char *const *args, struct batch_job *job, struct error *err);

    /* A failure says nothing about any of the jobs. */
    int (*look)(struct batch_job *jobs, size_t count, struct error *err);

    /* A job that has already gone is no failure. */
    int (*remove)(char *const *ids, struct error *err);

    /* Attaches a word of letters and digits to a job, as only its owner can. Anyone may read it. */
    int (*tag)(const char *id, const char *tag, struct error *err);
};

extern const struct batch_system batch_gridengine, batch_pbs;

/* NULL for local jobs. */
static inline const struct batch_system *batch_system_of(enum scheduler_kind kind)
{
    return kind == SCHEDULER_GRIDENGINE ? &batch_gridengine
           : kind == SCHEDULER_PBS      ? &batch_pbs
                                        : NULL;
}

/* The parallel environment that is likeliest to span hosts through qtether. The caller frees it. */
char *batch_best_pe(struct error *err);
