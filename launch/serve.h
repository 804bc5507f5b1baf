/* Serving a shim's call over the job's links, if that gives what the real program would. */
#pragma once

#include "launch/request.h"

enum {
    FOR_THE_REAL_COMMAND = -1
};

/* Returns an exit status, or FOR_THE_REAL_COMMAND with nothing changed. WHY then has a clause that
 * gives the reason, unless the real command will explain. */
int serve(enum manner manner, struct call *call, const struct job *job, struct error *why);
