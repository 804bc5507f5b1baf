/* The one grammar of times and of sizes, for options and settings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All of TEXT: seconds ("30"), a number and a unit ("250ms", "1.5s", "2m", "1h", "7d"), or hours,
 * minutes and seconds ("1:30:00"), of which some may be empty. "1:30" is refused, since schedulers
 * disagree on what it means. Only a time that is zero gives 0. */
bool duration_parse(const char *text, uint64_t *ms);

/* All of TEXT: bytes, or a number and a unit ("500M", "1.5G"). As users of Grid Engine know them,
 * K, M, G and T count in 1024s, and k, m, g and t in 1000s. */
bool size_parse(const char *text, uint64_t *bytes);
