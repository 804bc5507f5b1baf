/* Tests the way to an execd, which checks both ends' names in its handshake. */
#pragma once

#include "plugin/common/probe.h"
#include "plugin/gridengine/start/execd_auth.h"

/* execd logs PROBE_NAME as an error, and then reports its jobs' ends late for 30 s. */
probe_start_fn execd_probe_start;

/* The same with a SENDER, which PROBE_CREDENTIAL needs and is otherwise NULL. That probe asks for a
 * task of a job that cannot exist, and execd logs its refusal. */
struct probe *execd_probe_sender(struct loop *loop, const struct probe_request *request,
                                 const struct execd_sender *sender);

/* The report for an execd at TARGET's address that turned out to be that of the host OTHER. */
void execd_explain_wrong_host(struct report *r, const struct connector_target *target,
                              const char *other);
