/* What passes between a running farm and its owner's calls: one JSON object a line, and one reply
 * to each request. While a reply is due, the farm sends empty lines to show that it lives.
 *
 * A request has "version", "verb", and the "inode" and "path" of the journal that it means. A reply
 * has "error", or else:
 *
 *   verb     request                      reply
 *   add      "tasks": objects             "first_id", once they are on the disk
 *   cancel   "tasks": ids and names       "cancelled": the ids that had not ended
 *   list     as in state_list.h         as in state_list.h, and "farm": its state
 *   wait     the same                     the same, once they have ended
 *   drain, stop
 *
 * The farm may hang up on a wait at any time. Readers pass over the keys that they do not know. */
#pragma once

#include <sys/stat.h>

#include "lib/job/job.h"

#define CALLER_SUFFIX ".qtcaller"

enum {
    CONTROL_VERSION = 1,
    CONTROL_LINE_MAX = 64 << 20,
    CONTROL_ADDED_MAX = 100000, /* in one request, since the farm does nothing else meanwhile */
    CONTROL_HEARTBEAT_MS = 5000
};

/* For rendezvous.h, on the host of the farm that has this JOURNAL open. */
struct job control_rendezvous(const struct stat *journal);

/* Where a caller on another host leaves its key. The caller frees it. */
NEVER_NULL char *control_key_directory(void);
