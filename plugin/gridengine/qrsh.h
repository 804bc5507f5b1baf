/* The real qrsh -inherit as a starter, with no reading of its words. */
#pragma once

#include "plugin/agent/held.h"
#include "plugin/gridengine/hopfacts.h"

/* Free the attempt with held_free(). */
void *qrsh_start(const struct start_request *request, const struct hopfacts *facts,
                 const struct start_events *events, void *arg);
