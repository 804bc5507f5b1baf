/* A helper's own directory in TMPDIR. */
#pragma once

#include "lib/util/error.h"

/* Makes one that only its owner can enter, and returns its name; or NULL. */
char *private_dir_create(struct error *err);

/* Removes it with all that is in it, and frees the name. Accepts NULL. */
void private_dir_remove(char *path);
