/* The direct starter: asks the host's execd for the task itself, takes the shepherd's call back,
 * and reaches qtether's rsh_daemon. It starts no process. */
#pragma once

#include "plugin/common/starter.h"
#include "plugin/gridengine/start/callback.h"
#include "plugin/gridengine/start/host_config.h"

struct direct;

/* As the members of struct starter. FACTS stays valid as REQUEST does. A refusal by execd is
 * reported as CAUSE_TASK_REFUSED, for the caller to find its reason. */
struct direct *direct_start(const struct start_request *request, const struct host_config *facts,
                            struct callback_ports *ports, const struct start_events *events,
                            void *arg);

/* Accepts NULL. */
void direct_free(struct direct *d);
