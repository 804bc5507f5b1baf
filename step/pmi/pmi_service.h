/* PMI-1 and PMI-2 for one step on one host, on the sockets that the agent made. */
#pragma once

#include "step/common/step_helper.h"

extern const struct step_service pmi_service;
