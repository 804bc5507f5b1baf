/* The process that joins a guest's socket to its job's leader, as node/leader/guests.h describes,
 * and mends that connection when it breaks. */
#pragma once

#include "lib/job/job.h"

/* The first that it writes to WORDS. If the link ends later, a struct report follows. */
struct guest_link_result {
    bool linked;
    bool unreached; /* there was no leader to answer */
    struct job job;
    struct error err;
};

/* For a new child of fork(). It returns when SOCKET or the link has ended. */
void guest_link_serve(const char *job_id, int socket, int words);
