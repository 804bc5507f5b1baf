/* The real qrsh -inherit as a starter, with no reading of its words. */
#pragma once

#include "plugin/agent/held.h"

/* RSH_COMMAND, unless it is empty, takes the place of the job's. Free the attempt with
 * held_free(). */
void *qrsh_start(const struct start_request *request, const char *rsh_command,
                 const struct start_events *events, void *arg);
