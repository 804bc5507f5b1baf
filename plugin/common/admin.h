/* A scheduler's admin facet: setting a site up, and examining it. The calls block; see ask.h. */
#pragma once

#include "plugin/common/doctor.h"
#include "plugin/common/install.h"
#include "plugin/scheduler.h"

struct scheduler_admin {
    /* Each prints its changes on stdout, and has undone them if it returns -1. */
    int (*install)(const struct install_options *options, struct error *err);
    int (*uninstall)(const struct install_options *options, struct error *err);
    bool installs_parts; /* they take more options than DRY_RUN and FORCE */

    /* Optional. Our programs that only this scheduler's jobs run. The list ends with NULL. */
    const char *const *programs;

    /* The site's settings, and the way to each host short of starting a task. */
    void (*examine)(struct exam *exam);

    /* Inside a task, what only its own host can see. Findings have no subject. */
    void (*examine_here)(struct exam *exam);

    /* Appends qsub's arguments for the trial job. */
    int (*trial_arguments)(const struct exam *exam, const struct trial *trial, struct strv *args,
                           struct error *err);
};
