/* Grid Engine, as the leader and the agents see it. */
#pragma once

#include "plugin/agent/scheduler.h"

extern const struct scheduler gridengine_scheduler;

/* The real qrsh -inherit, with no reading of its words. */
extern const struct starter qrsh_starter;
