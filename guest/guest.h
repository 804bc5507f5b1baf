/* Entering a running job of one's own from any host that shares the home directory. */
#pragma once

#include "lib/client/client.h"

/* Attaches to the job that the user calls NAME, and sets JOB. Inside that job it is a plain client.
 * Otherwise it starts a qtether-guest, and waits for that to connect. */
struct client *guest_open(const char *name, struct job *job, struct error *err);
