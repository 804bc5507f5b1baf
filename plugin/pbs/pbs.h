#pragma once

#include "plugin/agent/scheduler.h"

extern const struct scheduler pbs_scheduler;
extern const struct starter tm_starter;
