/* Handing in a new key's fingerprint by a file, in a directory that its owner's hosts share. Only
 * that user can have made the file. The calls block. */
#pragma once

#include "lib/net/key.h"

/* Returns false with errno. */
bool key_drop_leave(const char *path, const struct fingerprint *key);

/* Sets KEY to the one that PATH vouches for, and removes the file. Whoever can write in the
 * directory can rename it, so check that KEY is the one that the name stands for. Look only once
 * its holder has called, since NFS would remember a miss. */
bool key_drop_take(const char *path, struct fingerprint *key);

/* The number, never 0, under which a guest leaves KEY for its job's leader; and that file, whose
 * name the caller frees. */
unsigned key_drop_guest_number(const struct fingerprint *key);
NEVER_NULL char *key_drop_of_guest(unsigned number);
