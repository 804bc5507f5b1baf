#pragma once

#include "plugin/scheduler.h"

extern const struct scheduler pbs_scheduler;
extern const struct starter tm_starter;
