/* getopt_long(), but a long option must be written in full: an abbreviation of ours may be another
 * program's option with another meaning, and a new option would change what it stands for. */
#pragma once

#include <getopt.h>

#include "lib/util/error.h"

enum {
    OPTION_END = -1,
    OPTION_BAD = '?' /* unknown, or with a value missing or too many; ERR is a usage error */
};

/* Returns the next option's code, and sets optarg and optind. LETTERS may start with + or -, and
 * needs no leading colon. It prints nothing. After OPTION_BAD, optopt is an unknown letter or 0. */
int option_next(int argc, char **argv, const char *letters, const struct option *known,
                struct error *err);
