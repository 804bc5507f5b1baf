/* File names for --output and --error: %r is the rank (%4r pads it with zeros to four digits),
 * %h the host, %j the job and %% a percent sign. */
#pragma once

#include <stdbool.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

struct filename_values {
    unsigned rank;
    const char *host, *job;
};

int filename_check(const char *pattern, struct error *err);

/* These take a PATTERN that has passed the check. */
bool filename_has(const char *pattern, char letter);
void filename_expand(const char *pattern, const struct filename_values *values, struct buf *out);
