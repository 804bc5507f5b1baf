/* Tests whether a PBS MoM is there and running its loop, and starts nothing. */
#pragma once

#include "plugin/common/probe.h"

struct mom_probe;

/* Connects to TARGET and hangs up. The kernel accepts for a MoM that is stopped or blocked, but
 * only one that runs hangs up in turn. DONE is called once, later, and may free the probe. */
struct mom_probe *mom_probe_start(struct loop *loop, const struct connector_target *target,
                                  void (*done)(void *arg, const struct probe_result *result),
                                  void *arg);

/* Accepts NULL. */
void mom_probe_free(struct mom_probe *p);
