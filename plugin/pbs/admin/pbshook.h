/* Our hook in the PBS server: what is there, and what should be. The calls block; see ask.h. */
#pragma once

#include "lib/util/paths.h"
#include "plugin/pbs/pbs_query.h"

/* As qmgr names them. */
#define PBSHOOK_OBJECT "hook " PBS_HOOK_NAME
#define PBSHOOK_SCRIPT PBSHOOK_OBJECT " application/x-python default"
#define PBSHOOK_MARK "resource " PBS_HOOK_MARK

#define PBSHOOK_TEMPLATE PKGDATADIR "/pbs_hook.py"

/* In the order in which they can be set to ours. PBS allows some of a site's values for the first
 * ones only with the site's events, so those are set in the opposite order. */
enum pbshook_attribute {
    PBSHOOK_USER,
    PBSHOOK_FAIL_ACTION,
    PBSHOOK_ALARM,
    PBSHOOK_ORDER,
    PBSHOOK_DEBUG,
    PBSHOOK_EVENT,
    PBSHOOK_ENABLED,
    PBSHOOK_ATTRIBUTES
};

/* All that "install pbs" changes. The strings are NULL where there is no hook. */
struct pbshook {
    char *script;
    char *attributes[PBSHOOK_ATTRIBUTES];
    bool marked;
};

const char *pbshook_attribute_name(enum pbshook_attribute attribute);

/* Fills a zeroed HOOK, to be freed even on failure. Only root on the server's host may ask: anyone
 * else gets ERR->errnum == EPERM. */
int pbshook_read(struct pbshook *hook, uint64_t deadline, struct error *err);

/* Whether HOOK has our name and a script that is no version of ours. */
bool pbshook_is_foreign(const struct pbshook *hook);

#define PBSHOOK_EXPOSURE                                                                           \
    "with any hook that a MoM runs for jobs, a fault of OpenPBS lets a user make root empty any "  \
    "file on the job's hosts"

/* Sets *FOUND to whether a hook other than ours is enabled that a MoM runs with a job's attributes.
 * If so, the site has that exposure without us. */
int pbshook_site_has_one(uint64_t deadline, bool *found, struct error *err);

/* The same for HOOK alone. */
bool pbshook_runs_for_jobs(const struct pbshook *hook);

/* Fills a zeroed GOAL with what should be there, keeping those of NOW's attributes that a site may
 * choose. An attribute is NULL where PBS's default will do. */
int pbshook_goal(const struct pbshook *now, struct pbshook *goal, struct error *err);

void pbshook_free(struct pbshook *hook);
