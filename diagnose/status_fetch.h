/* Getting a running job's status, within two seconds. The caller frees what these return. */
#pragma once

#include "lib/job/job.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

/* Through the job's leader or agent on this host. Fails with ENOENT if it has neither. If the
 * leader is out of reach but this host's agent answers, the result has no "leader" and this host
 * alone, and ERR says why. */
json_t *fetch_here(const struct job *job, struct error *err);

/* From any host, with the job's ticket. */
json_t *fetch_by_ticket(const char *job_id, struct error *err);
