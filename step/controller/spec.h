/* What all parts of a step share, and none changes. */
#pragma once

#include "lib/client/client.h"
#include "step/controller/layout.h"

struct step_spec {
    struct client *client;
    const struct job *job;
    const struct run_options *options;
    const struct layout *layout;
    const qt_hosts *hosts; /* of the whole job, as they were before the step */
    const struct step_grant *grant;
    const char *cwd;
    const char *command;  /* the start of it */
    unsigned number;      /* in the job */
    uint64_t id;          /* random, and known only to the step's own processes */
    uint64_t mark;        /* as in descendants.h, if it may have to be ended whole; or 0 */
    unsigned master_port; /* for the ranks to meet at, on the host of the first */
    qt_caller caller;

    /* step_run() finds these out. */
    bool has_scripts;  /* as in shell_script.h */
    bool sets_threads; /* as in rank_environment.h */

    /* For spawned ranks: what was asked, with each directory absolute, and by which world. */
    const qt_call *spawn;
    uint64_t parent;
    unsigned spawned_by; /* the number of the step that they belong to */
};

/* The step's hosts, each with its parent in HOSTS. The caller frees the array. */
qt_member *step_members(const struct step_spec *spec, const qt_hosts *hosts);

/* Appends the absolute name that PATTERN gives RANK. */
void step_file(const struct step_spec *spec, const char *pattern, unsigned rank, struct buf *out);

/* Where the ranks of that program start. */
const char *step_directory(const struct step_spec *spec, unsigned program);

bool step_hosts_share_a_machine(const struct step_spec *spec);
