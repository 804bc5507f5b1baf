/* Whether a rank is a shell, which may run several MPI programs in turn. */
#pragma once

#include <stdbool.h>

#include "lib/util/strv.h"

/* True if a word of ARGV names a shell, or its program is a file whose "#!" line does. It reads
 * that file, and so may block. */
bool shell_script_is(const struct strv *argv, const char *cwd);
