/* PMIx for one step on one host, on the listener that the agent made. */
#pragma once

#include "step/common/step_helper.h"

extern const struct step_service pmix_service;

/* The release of libpmix that was loaded, in its own words, or NULL in a build without it. */
const char *pmix_service_library(void);
