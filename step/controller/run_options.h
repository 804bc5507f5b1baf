/* What the user asked of a step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/strv.h"

enum {
    RULE_OF_THE_JOB = -1,
    STDIN_NONE = -1,
    STDIN_ALL = -2,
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

/* A number that was not given is 0. Text is borrowed from the arguments. */
struct run_options {
    struct program *programs;
    unsigned program_count;

    unsigned ranks, hosts, per_host, cpus_per_task;
    int rule; /* enum placement_rule, or RULE_OF_THE_JOB */
    struct strv include, exclude;
    bool oversubscribe, overlap, dry_run;
    enum bind_choice bind;
    const char *local_hosts;

    const char *directory;
    struct exported exported;
    bool torch;
    bool sets_threads; /* -c was given */

    bool label, collapse, pty, unbuffered;
    const char *output, *error;
    int stdin_to; /* a rank, STDIN_NONE or STDIN_ALL */

    unsigned mpi; /* QT_MPI_ bits */
    uint64_t timeout_ms, mpi_timeout_ms;
    enum kill_choice kill_on_fail;
    bool bcast;
};
