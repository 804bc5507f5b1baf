/* A call of ssh for a host of the job, with what ssh offers beyond a command: a terminal, a login
 * shell, SFTP, forwards, and going to the background. */
#pragma once

#include "launch/call.h"
#include "launch/launch.h"

/* Whether CALL asks for any of that, or for a terminal that it can have. */
bool session_is_more_than_a_command(const struct call *call);

/* Runs CALL at PLACE as launch_run() does. Returns -1, with WHY and C closed, if the call is for
 * the real ssh after all. After -f, it returns in two processes. */
int session_run(struct call *call, struct client *c, const struct resolved_host *place,
                struct error *why);
