/* The process that joins a guest's socket to its job's leader, as node/leader/guests.h describes,
 * and mends that connection when it breaks. */
#pragma once

#include "lib/job/job.h"

enum {
    GUEST_SOCKET_FD = 3,
    GUEST_WORDS_FD
};

/* The first that it writes to GUEST_WORDS_FD. If the link ends later, a struct report follows. */
struct guest_link_result {
    bool linked;
    struct job job;
    struct error err;
};

/* Returns true when the socket or the link has ended. Otherwise it has written nothing, and sets
 * ERR, and UNREACHED if there was no leader to answer. */
bool guest_link_serve(const char *job_id, bool *unreached, struct error *err);
