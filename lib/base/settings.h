/* The settings of qtether.conf(5). The leader reads them once for the job and hands them to its
 * agents, so a launch reads no file. A struct settings owns no memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

enum {
    SETTING_TEXT_MAX = 512
};

enum starter_choice {
    STARTER_AUTO,
    STARTER_DIRECT,
    STARTER_QRSH
};
enum on_failure {
    ON_FAILURE_REQUEUE,
    ON_FAILURE_ERROR,
    ON_FAILURE_CONTINUE
};

struct port_range {
    unsigned low, high; /* 0 and 0: any port */
};

/* Durations are in milliseconds. */
struct settings {
    uint64_t launch_timeout;
    uint64_t launch_retry_min;
    uint64_t launch_retry_max;
    unsigned launch_starter;    /* enum starter_choice */
    unsigned launch_on_failure; /* enum on_failure */
    bool launch_ahead;

    uint64_t link_timeout;
    uint64_t link_heartbeat;
    uint64_t link_silence;
    unsigned link_fanout;
    struct port_range link_ports;
    char link_subnets[SETTING_TEXT_MAX]; /* ADDRESS/BITS, separated by spaces or commas */

    char log_directory[SETTING_TEXT_MAX]; /* empty: the owner's state directory */
};

void settings_defaults(struct settings *s);

/* The defaults, then the site's file, the user's file and $QTETHER_CONFIG. In each file the group
 * for the parallel environment PE, which may be NULL, overrides the rest. */
int settings_load(struct settings *s, const char *pe, struct error *err);

/* Sets KEY, such as "link.timeout", from its text form. */
int settings_set(struct settings *s, const char *key, const char *value, struct error *err);

/* As KEY=VALUE words. Importing skips what this release does not understand. */
void settings_export(const struct settings *s, struct strv *out);
void settings_import(struct settings *s, char *const *words);
