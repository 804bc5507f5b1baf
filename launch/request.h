/* From a call to the launch that gives its command what the real program would. */
#pragma once

#include "launch/call.h"
#include "launch/launch.h"

/* Runs CALL at PLACE as launch_run() does. SESSION may be NULL. */
int request_run(enum manner manner, const struct call *call, struct client *c,
                const struct resolved_host *place, struct launch_session *session);
