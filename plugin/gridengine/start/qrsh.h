/* The real qrsh -inherit as a starter, with no reading of its words. */
#pragma once

#include "plugin/common/held_command.h"
#include "plugin/gridengine/start/host_config.h"

/* Free the attempt with held_command_free(). */
void *qrsh_start(const struct start_request *request, const struct host_config *facts,
                 const struct start_events *events, void *arg);
