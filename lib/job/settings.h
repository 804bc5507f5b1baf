/* The settings of qtether.conf(5). The leader reads them once for the job and hands them to its
 * agents, so a launch reads no file. A struct settings owns no memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/error.h"
#include "lib/util/strv.h"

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
enum qsub_check {
    QSUB_CHECK_REFUSE,
    QSUB_CHECK_WARN,
    QSUB_CHECK_OFF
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
    bool launch_forwards;
    bool launch_enter;

    uint64_t link_timeout;
    uint64_t link_heartbeat;
    uint64_t link_silence;
    unsigned link_fanout;
    struct port_range link_ports;
    char link_subnets[SETTING_TEXT_MAX]; /* ADDRESS/BITS, separated by spaces or commas */
    bool link_confine;

    char log_directory[SETTING_TEXT_MAX]; /* empty: the owner's state directory */
    unsigned log_keep_days;
    unsigned log_keep_count;

    char gpu_resource[SETTING_TEXT_MAX];

    unsigned qsub_check; /* enum qsub_check */
    uint64_t qsub_timeout;
    bool qsub_site_rewrites;

    char sensor_file[SETTING_TEXT_MAX];
    uint64_t sensor_window;

    uint64_t locked; /* a bit for each key that the site has locked */
};

void settings_defaults(struct settings *s);

/* The defaults, then the site's file, the user's file and $QTETHER_CONFIG. In each file the group
 * for the parallel environment PE, which may be NULL, overrides the rest. On failure
 * ERR gives the file and line, and S is usable: it lacks only the bad file and those after it. */
int settings_load(struct settings *s, const char *pe, struct error *err);

/* The defaults and the site's file alone, for a program that runs with more rights than a user. */
int settings_load_site(struct settings *s, struct error *err);

/* As settings_load(), and sets KEY=FILE:LINE in ORIGINS for each key that a file gave. For a value
 * that a lock set aside, it sets KEY SETTING_IGNORED=FILE:LINE. */
#define SETTING_IGNORED "!"
int settings_load_traced(struct settings *s, const char *pe, struct strv *origins,
                         struct error *err);

/* Applies the whole of one file, or none of it. ORIGINS may be NULL. */
int settings_apply_file(struct settings *s, const char *path, const char *pe, struct strv *origins,
                        struct error *err);

/* The name of key number INDEX, or NULL after the last. */
const char *settings_key(size_t index);

/* How a file writes KEY's value. */
enum setting_form {
    SETTING_UNKNOWN,
    SETTING_STRING,
    SETTING_NUMBER,
    SETTING_BOOLEAN
};
enum setting_form settings_form(const char *key);

/* Sets KEY, such as "link.timeout", from its text form. A locked key's value is only checked. */
int settings_set(struct settings *s, const char *key, const char *value, struct error *err);

int settings_lock(struct settings *s, const char *key, struct error *err);
bool settings_is_locked(const struct settings *s, const char *key);

/* As KEY=VALUE words. Importing skips what this release does not understand. */
void settings_export(const struct settings *s, struct strv *out);
void settings_import(struct settings *s, char *const *words);
