/* Grid Engine, as the leader and the agents see it. */
#pragma once

#include "plugin/common/starter.h"

/* The direct starter or the real qrsh, whichever suits the host. */
extern const struct starter gridengine_starter;
