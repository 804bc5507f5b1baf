/* The one grammar of times, for options and settings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/error.h"

/* All of TEXT: seconds ("30"), a number and a unit ("250ms", "1.5s", "2m", "1h", "7d"), or hours,
 * minutes and seconds ("1:30:00"), of which some may be empty. "1:30" is refused, since schedulers
 * disagree on what it means. Only a time that is zero gives 0. */
bool duration_parse(const char *text, uint64_t *ms);

/* The same for the value of OPTION, such as "--timeout". ERR is a usage error. */
int duration_option(const char *option, const char *text, uint64_t *ms, struct error *err);
