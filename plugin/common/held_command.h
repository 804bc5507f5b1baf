/* For starters whose first hop is a local command: runs it under "qtether-keeper hold", and turns
 * its output and its end into a starter's events. */
#pragma once

#include "plugin/common/starter.h"

/* Runs the words of PREFIX, which may be NULL, followed by the request's own. */
void *held_command_start(const struct start_request *request, char *const *prefix,
                         const struct start_events *events, void *arg);

/* Leaves the command running; the keeper ends it if it outlasts the job. */
void held_command_free(void *attempt);
