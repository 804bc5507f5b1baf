/* qtether install and uninstall: what each scheduler provides. */
#pragma once

#include <stdbool.h>

#include "lib/util/error.h"
#include "lib/util/strv.h"

struct install_options {
    bool dry_run;
    bool force;

    /* Grid Engine only. */
    struct strv pes;
    struct strv queues;
    bool rsh;
    bool load_sensor;
    const char *state_dir; /* or NULL */
};

/* ERR says why the programs are not safe to hand to the scheduler. Makes it a refusal, or under
 * --force prints it and returns 0. */
int install_refuse_unsafe(const struct install_options *options, struct error *err);

/* Each prints its changes on stdout, and has undone them if it returns -1. */
int install_gridengine(const struct install_options *options, struct error *err);
int uninstall_gridengine(const struct install_options *options, struct error *err);
int install_pbs(const struct install_options *options, struct error *err);
int uninstall_pbs(const struct install_options *options, struct error *err);
