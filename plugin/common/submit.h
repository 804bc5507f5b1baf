/* A scheduler's submit facet: what a user does on a login host. The calls block; see ask.h. */
#pragma once

#include "lib/job/job_digest.h"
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
    char id[JOB_ID_BYTES];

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
    bool over_limit;     /* it was ended for a limit on a resource, which WORDS name */
    char peak_host[256]; /* where its processes were killed with the most memory, if known */
    uint64_t peak_bytes;
};

/* A question about any user's job. Set the first group, and zero the rest. */
struct job_inquiry {
    char id[JOB_ID_BYTES]; /* the scheduler may complete it */
    uint64_t deadline;
    bool wants_reasons; /* for its waiting or its end; otherwise only whether it runs */
    const struct job_digest *record; /* our own, which may be empty */

    struct job_end end;
    char owner[128], master[256]; /* of a job that runs */
    struct strv request;          /* of one that waits: a call of qsub that asks for the same */
    struct strv unasked;          /* what could not be found out, each as "WHAT: WHY" */
};

enum block_answer {
    BLOCK_GRANTED,
    BLOCK_REFUSED,   /* no block can ever hold such a task */
    BLOCK_UNANSWERED /* it is not known */
};

struct block_need;
struct block_request;
struct block_wish;
struct settings;
struct submission;

struct scheduler_submit {
    /* Whether this host belongs to a cluster of this kind. */
    bool (*present)(void);
    const char *sought; /* what that looks for, in a user's words */

    /* Appends the USERS arguments for qsub, and around them those of a job of ours called NAME. It
     * leaves no files, sends no mail, is not run again, and has a script for /bin/sh. */
    void (*add_arguments)(const char *name, char *const *users, struct strv *args);

    /* Runs qsub with ARGS, and sets the job's id. */
    int (*submit)(char *const *args, struct batch_job *job, struct error *err);

    /* A failure says nothing about any of the jobs. */
    int (*look)(struct batch_job *jobs, size_t count, struct error *err);

    void (*inquire)(struct job_inquiry *q);

    /* A job that has already gone is no failure. */
    int (*remove)(char *const *ids, struct error *err);

    /* Attaches a word of letters and digits to a job, as only its owner can. Anyone may read it. */
    int (*tag)(const char *id, const char *tag, struct error *err);

    /* Adds to R's arguments what makes a block of WISH, and lowers R's time where it must. */
    int (*fit_block)(struct block_request *r, const struct block_wish *wish, struct error *err);

    /* The same for a block that holds as many as it can of TASKS tasks of NEED. Sets all of R. */
    enum block_answer (*shape_block)(struct block_request *r, const struct block_wish *wish,
                                     const struct block_need *need, unsigned tasks,
                                     struct error *err);

    /* Optional. Appends the arguments with which a block of R would rather not get HOSTS. */
    void (*avoid_hosts)(const struct block_request *r, const struct strv *hosts, struct strv *args);

    /* Whether the qsub at PATH is this scheduler's. It runs no command, and sets *UNSUPPORTED to a
     * sentence if we must keep out of its jobs. */
    bool (*owns_qsub)(const char *path, const char **unsupported);

    /* Reads a request from qsub's arguments, the script and default files, without asking the
     * scheduler. Returns NULL if any of it is not understood. */
    void *(*read_request)(struct submission *s);

    /* Asks the scheduler, until DEADLINE (clock_ms). On -1 the job goes unchecked. */
    int (*check_request)(void *request, struct submission *s, const struct settings *settings,
                         uint64_t deadline, struct error *err);

    /* Appends to ARGV all the arguments for the real qsub, with the MPI variables among them. It is
     * also called where check_request() failed or was not called. */
    void (*amend_request)(const void *request, const struct submission *s, struct strv *argv);

    void (*free_request)(void *request);
};

/* The scheduler to which this host submits jobs, or SCHEDULER_LOCAL if it has none. */
enum scheduler_kind scheduler_of_host(void);

/* Says in ERR what this host lacks, if it has none. Returns -1. */
int scheduler_explain_lack(struct error *err);

/* Fails if qsub's ARGS ask for an array or an interactive job, which WHAT cannot be. */
int submit_refuse_unusual(char *const *args, const char *what, struct error *err);

/* The one with that NAME, or SCHEDULER_LOCAL. */
enum scheduler_kind scheduler_named(const char *name);
