/* One call to the scheduler, on a thread of its own. */
#pragma once

#include "lib/util/loop.h"
#include "plugin/common/block_request.h"

/* The caller allocates it with scheduler_call_new() and fills in what its kind needs. */
struct scheduler_call {
    enum scheduler_call_kind {
        CALL_SHAPE,  /* sets ANSWER and REQUEST, for TASKS tasks of NEED */
        CALL_SUBMIT, /* SCRIPT with ARGS; sets the first job's id */
        CALL_LOOK,   /* at JOBS; a block's own last words in its log replace the scheduler's */
        CALL_REMOVE  /* JOBS, and their logs */
    } kind;
    const struct scheduler_submit *system;
    struct strv args;
    char *script;

    struct block_wish wish;
    struct block_need need;
    unsigned tasks;
    bool is_to_submit; /* for the caller */
    enum block_answer answer;
    struct block_request request;

    size_t count;
    struct batch_job *jobs;
    unsigned *blocks; /* the farm's number for each job */
    struct strv logs; /* likewise */

    bool failed;
    struct error err;

    void (*done)(void *arg, const struct scheduler_call *call); /* private */
    void *arg;                                                  /* private */
};

/* With room for ROOM jobs. */
struct scheduler_call *scheduler_call_new(enum scheduler_call_kind kind,
                                          const struct scheduler_submit *system, size_t room);

/* The call is freed after DONE, or at its end if the work is abandoned. */
struct work *scheduler_call_start(struct scheduler_call *call, struct loop *loop,
                                  void (*done)(void *arg, const struct scheduler_call *call),
                                  void *arg);
