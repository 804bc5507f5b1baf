/* What the user asked of a step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/strv.h"
#include "step/controller/reserved_step.h"

enum {
    RULE_OF_THE_JOB = -1,
    STDIN_NONE = -1,
    STDIN_ALL = -2,
    CLAIM_WRAP_WORDS = 3, /* "qtether wrap --", before the command of qtether alloc */
};

enum bind_choice {
    BIND_AUTO,
    BIND_SLOTS,
    BIND_NONE
};

enum kill_choice {
    KILL_IF_MPI,
    KILL_ALWAYS,
    KILL_NEVER
};

struct program {
    struct strv argv;
    unsigned ranks; /* 0: all of the step's, in a step of one program */
};

/* Which of the caller's own variables the ranks get, and which others. */
struct exported {
    bool only_named;
    struct strv names, values; /* NAME, and NAME=VALUE */
};

/* For qtether alloc, whose one rank stands in for the job's script. */
struct job_claim {
    const struct strv *named; /* the variables that qsub was given, as NAME or NAME=VALUE */
    bool *released;           /* is set once the job is known to end */
};

/* A number that was not given is 0. Text is borrowed from the arguments. */
struct run_options {
    struct program *programs;
    unsigned program_count;

    const char *job; /* to enter */
    const struct job_claim *claim;
    struct reserved_step reserved; /* for a farm's task */
    unsigned attach;
    int signal;

    unsigned ranks, hosts, per_host, cpus_per_task, gpus_per_task;
    int rule; /* enum placement_rule, or RULE_OF_THE_JOB */
    struct strv include, exclude;
    bool oversubscribe, overlap, dry_run;
    bool shares_slots; /* as with OVERLAP, but its GPUs are its own */
    enum bind_choice bind;
    const char *local_hosts;

    const char *directory;
    struct exported exported;
    bool torch;
    bool sets_threads; /* -c was given */

    bool label, collapse, pty, unbuffered, x11;
    const char *output, *error;
    int stdin_to; /* a rank, STDIN_NONE or STDIN_ALL */

    unsigned mpi; /* QT_MPI_ bits */
    uint64_t timeout_ms, mpi_timeout_ms;
    enum kill_choice kill_on_fail;
    bool bcast;
};
