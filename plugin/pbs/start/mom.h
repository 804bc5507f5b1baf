/* Tests whether a PBS MoM is there and running its loop, and starts nothing. */
#pragma once

#include "plugin/common/probe.h"

/* Connects and hangs up. The kernel accepts for a MoM that is stopped or
 * blocked, but only one that runs hangs up in turn. It takes no turns, and never calls SLOW. */
probe_start_fn mom_probe_start;
