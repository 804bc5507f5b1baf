/* Keeps a second farm off a journal. The calls block.
 *
 * The kernel's lock ends with its process, and an NFS server holds it for all its clients. Where a
 * file system has no such lock, or one that other hosts do not see, a farm creates JOURNAL.qtlock
 * and names itself in it. It touches that file as it runs, so that another host can tell it from
 * the file of a farm that was killed. A farm that was only stopped, and finds its file taken over
 * when it goes on, ends itself by SIGTERM. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/error.h"

struct journal_lock;

enum journal_lock_result {
    JOURNAL_LOCK_FAILED = -1, /* as ERR says */
    JOURNAL_LOCK_HELD,
    JOURNAL_LOCK_BUSY /* the kernel says that another process has it */
};

/* FD is the journal at PATH. Sets *LOCK if it has created a lock file, and else to NULL. */
enum journal_lock_result journal_lock_take(int fd, const char *path, struct journal_lock **lock,
                                           struct error *err);

/* Removes its file. Accepts NULL. */
void journal_lock_release(struct journal_lock *lock);

enum journal_use {
    JOURNAL_UNUSED,
    JOURNAL_IN_USE,
    JOURNAL_USE_UNKNOWN /* its file system has no locks for all hosts */
};

/* Whether a farm has the journal FD at PATH. It takes no lock. */
enum journal_use journal_lock_probe(int fd, const char *path);

/* Whether MOUNTINFO, as in /proc/self, says that locks on DEVICE are this host's alone. */
bool journal_locks_are_local(const char *mountinfo, dev_t device);
