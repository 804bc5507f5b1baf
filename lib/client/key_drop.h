/* Handing in a new key's fingerprint by a file, in a directory that its owner's hosts share. Only
 * that user can have made the file. The calls block. */
#pragma once

#include "lib/net/key.h"

/* PATH must have the fingerprint in its name. Returns false with errno. */
bool key_drop_leave(const char *path, const struct fingerprint *key);

/* Whether PATH vouches for KEY. If so it is removed. Look only once KEY's holder has called, since
 * NFS would remember a miss. */
bool key_drop_take(const char *path, const struct fingerprint *key);

/* Where a guest leaves KEY for its job's leader. The caller frees it. */
NEVER_NULL char *key_drop_of_guest(const struct fingerprint *key);
