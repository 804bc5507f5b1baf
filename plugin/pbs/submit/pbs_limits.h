/* Which of its queue's limits a PBS job is outside of. PBS itself only says that there is one. */
#pragma once

#include "lib/util/strv.h"
#include "plugin/pbs/pbs_select.h"
#include "plugin/pbs/submit/pbs_request.h"

/* Adds a sentence to BREACHES for each. SERVER is the server's attributes, and QUEUES maps each
 * queue's name to its own. A routing queue is breached if all of its destinations are. */
void pbs_limits_check(const struct pbs_request *request, const struct pbs_select *select,
                      const json_t *server, const json_t *queues, struct strv *breaches);
