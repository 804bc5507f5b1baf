/* The schedulers, and the only way to their code from outside their folders.
 *
 * Each has four facets, which are separate objects in separate source files. A program links only
 * the facets that it asks for, which keeps OpenSSL and libevent out of the launch shims. */
#pragma once

#include "lib/job/job.h"

/* X(KIND, name, ...). The folder plugin/name defines name_detect, name_start, name_submit and
 * name_admin. Local jobs, which have no scheduler, have the first two. Add only at the end: the
 * kinds' numbers travel on the wire. */
#define SCHEDULERS(X, ...)                                                                         \
    X(SCHEDULER_GRIDENGINE, gridengine, __VA_ARGS__)                                               \
    X(SCHEDULER_PBS, pbs, __VA_ARGS__)

#define SCHEDULER_DECLARE(kind, name, facet) extern const struct scheduler_##facet name##_##facet;
#define SCHEDULER_CHOOSE(kind, name, facet, wanted) (wanted) == (kind) ? &name##_##facet:

SCHEDULERS(SCHEDULER_DECLARE, start)
SCHEDULERS(SCHEDULER_DECLARE, submit)
SCHEDULERS(SCHEDULER_DECLARE, admin)
extern const struct scheduler_start local_start;

/* The allocation, and agents on its hosts: plugin/common/starter.h. */
static inline const struct scheduler_start *scheduler_start(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, start, kind)(&local_start);
}

/* Checking, submitting and following jobs. NULL for local jobs. */
static inline const struct scheduler_submit *scheduler_submit(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, submit, kind) NULL;
}

/* Installing, uninstalling and examining a site. NULL for local jobs. */
static inline const struct scheduler_admin *scheduler_admin(enum scheduler_kind kind)
{
    return SCHEDULERS(SCHEDULER_CHOOSE, admin, kind) NULL;
}
