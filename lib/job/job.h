/* The job that a process is in. plugin/scheduler.h finds it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/error.h"

enum {
    JOB_ID_BYTES = 256 /* PBS names a file after each job, so no id is longer than a file's name */
};

struct job {
    unsigned scheduler; /* an enum scheduler_kind */

    /* "42", "42.7" for an array task, "42[7].server" on PBS, "local-PID-RANDOM". Holds no '/'. */
    char id[JOB_ID_BYTES];

    /* Local hosts share a machine, so each one's name is part of its rendezvous. Else empty. */
    char local_host[16];

    /* Whether a leader may be started from here: not from a task that the scheduler started. */
    bool may_lead;
};

/* Whether its hosts are made up on this machine, with no scheduler. */
static inline bool job_is_local(const struct job *job)
{
    return !job->scheduler;
}

/* Reads the value of --local-hosts. */
int job_local_hosts(const char *spec, uint64_t *hosts, uint64_t *slots, struct error *err);

/* Whether the variable NAME holds a number of 32 bits. */
bool job_variable_number(const char *name, uint64_t *value);

/* Whether ENTRY, a NAME=VALUE, is among NAMES, in which one that ends in '*' is a prefix. NAMES
 * ends with NULL, or is NULL. */
bool job_variable_is_listed(const char *entry, const char *const *names);
