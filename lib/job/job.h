/* Which job this process is in, from its environment. Reads no file, unless two schedulers'
 * variables are both set, or this may be the first task of a Grid Engine array. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/error.h"
#include "lib/util/softlimits.h"
#include "lib/util/strv.h"

/* These numbers travel on the wire. */
enum scheduler_kind {
    SCHEDULER_LOCAL,
    SCHEDULER_GRIDENGINE,
    SCHEDULER_PBS,
    SCHEDULER_COUNT
};

struct job {
    enum scheduler_kind scheduler;

    /* "42", "42.7" for an array task, "42[7].server" on PBS, "local-PID-RANDOM". Holds no '/'. */
    char id[64];

    /* Local hosts share a machine, so a slave's name is part of its meeting place. Else empty. */
    char local_host[16];

    /* Whether a leader may be started from here: not from a task that the scheduler started. */
    bool may_lead;

    /* Why nothing of ours may start in this job, as a sentence, or NULL. */
    const char *unsupported;
};

/* Returns false outside a job. A local job counts only inside the scheduler's job that it was
 * made in, so that qsub -V cannot carry it into another. */
bool job_from_environment(struct job *job);

/* Sets in ENV the variables by which qrsh knows JOB, which a script may have changed. */
void job_restore_variables(const struct job *job, struct strv *env);

/* The variable, and its value, by which processes find the local JOB. The caller frees it. */
#define JOB_LOCAL_VARIABLE "QTETHER_LOCAL_JOB"
char *job_local_value(const struct job *job);

/* Reads the value of --local-hosts. */
int job_local_hosts(const char *spec, uint64_t *hosts, uint64_t *slots, struct error *err);

/* "local", "gridengine" or "pbs". */
const char *scheduler_name(enum scheduler_kind kind);

/* The soft limits with which the scheduler started the script or task that we are part of, as far
 * as they can be found. These two read files. */
void job_granted_limits(const struct job *job, struct softlimits *granted);

/* Our soft limits that differ from those. Returns a bit for each further one that has a value in
 * CHANGED, but may be the scheduler's own. */
uint32_t job_changed_limits(struct softlimits *changed);
