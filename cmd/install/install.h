/* qtether install and uninstall: what each scheduler provides. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

struct install_options {
    bool dry_run;

    /* Grid Engine only. */
    struct strv pes;
    struct strv queues;
    bool rsh;
    bool load_sensor;
    bool force;
    const char *state_dir; /* or NULL */
};

/* Each prints its changes on stdout, and has undone them if it returns -1. */
int install_gridengine(const struct install_options *options, struct error *err);
int uninstall_gridengine(const struct install_options *options, struct error *err);
int install_pbs(const struct install_options *options, struct error *err);
int uninstall_pbs(const struct install_options *options, struct error *err);
