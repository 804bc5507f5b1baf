/* Grid Engine, as the leader and the agents see it. */
#pragma once

#include "plugin/common/starter.h"
#include "plugin/gridengine/start/callback.h"
#include "plugin/gridengine/start/host_config.h"

/* What one node's attempts share. */
struct ge_starter_state {
    struct host_config_queries queries;
    struct callback_ports ports;

    /* Hosts whose execd was down at the last look. One that is starting listens before it has
     * registered with qmaster, and a request that waits for it then makes the registration fail,
     * each time. */
    struct strv were_down;
};

struct ge_starter_state *ge_starter_state(struct starter_state *state);

/* The direct starter or the real qrsh, whichever suits the host. */
extern const struct starter gridengine_starter;
