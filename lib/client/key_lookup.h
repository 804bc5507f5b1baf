/* For a listener whose callers leave their keys as in key_drop.h, each in a file that is named for
 * the key. It looks for those files off the loop. */
#pragma once

#include "lib/net/key.h"
#include "lib/util/loop.h"

struct key_lookups;

typedef void key_lookup_done(void *arg, const struct fingerprint *key, bool found);

struct key_lookups *key_lookups_new(struct loop *loop, const char *directory, const char *suffix,
                                    key_lookup_done *done, void *arg);

/* Does nothing if KEY is being looked for, or too many others are. */
void key_lookups_start(struct key_lookups *all, const struct fingerprint *key);

/* Accepts NULL. */
void key_lookups_free(struct key_lookups *all);
