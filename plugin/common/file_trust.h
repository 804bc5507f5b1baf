/* Whether files can be given to the scheduler to run: that no user can replace them, and that every
 * user can reach them. The rules are those of sshd's StrictModes, for each component of a path. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/error.h"

/* PATH, the directories above it and what links lead to must belong to root or to OWNER, and be
 * writable by nobody else. Root's sticky directory may hold the next component. A part that does
 * not exist passes, except in such a directory (ENOENT). With FOR_USERS, all users must be able to
 * use PATH. */
int trust_path(const char *path, uid_t owner, bool for_users, struct error *err);

/* The same for all that this installation gives to jobs: programs, shims, data and settings. */
int trust_installation(uid_t owner, struct error *err);
