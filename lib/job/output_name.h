/* File names for --output and --error: %h is the host, %j the job and %% a percent sign. One more
 * letter stands for a number, as r does for the rank; %4r pads it with zeros to four digits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

struct output_name_values {
    uint64_t number;
    const char *host, *job;
};

int output_name_check(const char *pattern, char letter, struct error *err);

/* These take a PATTERN that has passed the check. */
bool output_name_has(const char *pattern, char letter);
void output_name_expand(const char *pattern, const struct output_name_values *values,
                        struct buf *out);
