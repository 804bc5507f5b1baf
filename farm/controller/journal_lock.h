/* Keeps a second farm off a journal. The calls block.
 *
 * The kernel's lock ends with its process, and an NFS server holds it for all its clients. Where a
 * file system has no such lock, or one that other hosts do not see, a farm creates JOURNAL.qtlock
 * and names itself in it. The file of a farm that was killed is taken over only if that farm has
 * certainly ended: on its own host, or by its job when that is run again on another. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/error.h"

enum journal_lock_result {
    JOURNAL_LOCK_FAILED = -1, /* as ERR says */
    JOURNAL_LOCK_HELD,
    JOURNAL_LOCK_BUSY /* the kernel says that another process has it */
};

/* FD is the journal at PATH. Sets *FILE to the lock file that it has created, or NULL. */
enum journal_lock_result journal_lock_take(int fd, const char *path, char **file,
                                           struct error *err);

/* Removes and frees FILE. Accepts NULL. */
void journal_lock_release(char *file);

/* Whether MOUNTINFO, as in /proc/self, says that locks on DEVICE are this host's alone. */
bool journal_locks_are_local(const char *mountinfo, dev_t device);
