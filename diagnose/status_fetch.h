/* Getting a running job's status, within two seconds. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"

/* Of the job NAME; for NULL, of the one that we run in or else the user's only one. If the leader
 * is out of reach but this host's agent answers, the result has no "leader" and this host alone,
 * and ERR says why. The caller frees it.
 *
 * For another user's job, root gives up its rights for good. */
json_t *status_fetch(const char *name, struct error *err);
