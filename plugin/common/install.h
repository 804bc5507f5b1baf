/* qtether install and uninstall: what is the same on every scheduler. */
#pragma once

#include <stdbool.h>

#include "lib/util/error.h"
#include "lib/util/strv.h"

struct install_options {
    bool dry_run;
    bool force;

    /* For a scheduler that installs parts. */
    struct strv pes;
    struct strv queues;
    bool host_limits;
    bool rsh;
    bool load_sensor;
    const char *state_dir; /* or NULL */
};

/* ERR says why the programs are not safe to hand to the scheduler. Makes it a refusal, or under
 * --force prints it and returns 0. */
int install_refuse_unsafe(const struct install_options *options, struct error *err);

/* Whether two values of a setting are equal. NULL is one that is absent. */
bool install_same(const char *a, const char *b);

/* Prints a change to WHAT. A value may have several lines. */
void install_print_change(const char *what, const char *before, const char *after);

/* Prints the last line of an install or an uninstall. */
void install_sum_up(size_t count, bool dry_run);

/* Adds to ERR, the failure of a change, how undoing went: FAILURE is NULL if it went well. */
void install_tell_undoing(struct error *err, const struct error *failure, const char *scheduler);
