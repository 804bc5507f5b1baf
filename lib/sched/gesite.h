/* The names by which qtether's parts recognise an installation in a Grid Engine cell. */
#pragma once

/* Files in the state directory. jsv_url names the second where the site has a JSV of its own. */
#define GESITE_RELAY "qtether-relay"
#define GESITE_RELAY_CHAINED "qtether-relay-chained"
#define GESITE_RECORD "gridengine.json"
#define GESITE_RECORD_VERSION 1

/* In execd_params: the time, in seconds since 1970, by which every execd has the new rsh pair. */
#define GESITE_SETTLES "QTETHER_RSH_SETTLES="

/* The load sensor's complex. */
#define GESITE_COMPLEX "qtether_failures"
