/* One run of `qtether doctor`, and what a scheduler adds to it. Everything here may block. */
#pragma once

#include "lib/job/settings.h"
#include "plugin/common/batch.h"
#include "plugin/common/findings.h"

struct exam {
    struct findings *findings;
    struct settings settings;
    struct strv hosts; /* those named; else the job's; else filled by the scheduler's examine() */
    bool hosts_named;
    bool no_jobs;          /* submit none to try the rsh pair */
    const struct job *job; /* the one that we run in, or NULL */
    unsigned burst;        /* connections to each host at once, or 0 */
    const char *pe;        /* for the trial job, or NULL */
    uint64_t wait_ms;      /* for the trial job */
};

/* The job of `qtether doctor --job`. */
struct trial {
    char *const *argv;     /* what it runs */
    const char *directory; /* where it runs */
    const char *out, *err; /* plain file names, in that directory */
    struct batch_job job;
};

struct doctor_scheduler {
    const struct batch_system *system;

    /* The site's settings, and the way to each host short of starting a task. */
    void (*examine)(struct exam *exam);

    /* Optional: inside a task, what only its own host can see. Findings have no subject. */
    void (*examine_here)(struct exam *exam);

    /* Appends qsub's arguments for the trial job. */
    int (*trial_arguments)(const struct exam *exam, const struct trial *trial, struct strv *args,
                           struct error *err);
};

extern const struct doctor_scheduler doctor_gridengine;
extern const struct doctor_scheduler doctor_pbs;

/* This host's programs and the place of the logs. Findings have no subject. */
void doctor_check_host(struct exam *exam);

/* Inside a task: the resource limits that it has. Findings have no subject. */
void doctor_check_limits(struct exam *exam);

/* Inside a job: links every host, and runs `qtether doctor --here` there as a task. Fills the
 * exam's hosts if none were named. */
void doctor_check_tasks(struct exam *exam);

/* Submits a job that runs `qtether doctor`, and adds what that finds. */
void doctor_run_trial(struct exam *exam, const struct doctor_scheduler *scheduler);

/* Whether PATH is on a network file system, and if so its name. */
const char *doctor_network_filesystem(const char *path);
