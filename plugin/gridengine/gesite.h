/* The names by which qtether's parts recognise an installation in a Grid Engine cell. */
#pragma once

#include <string.h>
#include <strings.h>

/* What a setting holds if it runs a program of ours, under whatever prefix. */
#define GESITE_HOOK_MARK "/qtether-pe-hook"
#define GESITE_PAIR_MARK "/qtether-rsh-"
#define GESITE_SENSOR_MARK "/qtether-load-sensor"

/* Files in the state directory. jsv_url names the second where the site has a JSV of its own. */
#define GESITE_RELAY "qtether-relay"
#define GESITE_RELAY_CHAINED "qtether-relay-chained"
#define GESITE_RECORD "gridengine.json"
#define GESITE_RECORD_VERSION 1

/* In execd_params: the time, in seconds since 1970, by which every execd has the new rsh pair. */
#define GESITE_SETTLES "QTETHER_RSH_SETTLES="

/* The load sensor's complex. */
#define GESITE_COMPLEX "qtether_failures"

/* A PE's key, in releases that have it. TRUE: a slave host takes one task, with the limits of all
 * its slots. FALSE: it takes a task for each slot, with that slot's limits. */
#define GESITE_DAEMON_FORKS "daemon_forks_slaves"

/* The length of the "USER@" with which a procedure asks for other rights than the owner's, or 0. */
static inline size_t gesite_user_prefix(const char *procedure)
{
    size_t len = strcspn(procedure, "@ ");

    return procedure[len] == '@' ? len + 1 : 0;
}

enum transport {
    TRANSPORT_UNKNOWN, /* qmaster did not answer in time, or does not answer this host */
    TRANSPORT_BUILTIN,
    TRANSPORT_PAIR,
    TRANSPORT_OTHER
};

/* VALUE is that of rsh_command or rsh_daemon, or NULL. */
static inline enum transport transport_of(const char *value)
{
    if (!value)
        return TRANSPORT_UNKNOWN;
    if (strcasecmp(value, "builtin") == 0)
        return TRANSPORT_BUILTIN;
    return strstr(value, GESITE_PAIR_MARK) ? TRANSPORT_PAIR : TRANSPORT_OTHER;
}
