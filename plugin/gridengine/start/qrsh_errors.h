/* What the real qrsh's complaints say about the cause. */
#pragma once

#include <stdbool.h>

#include "lib/job/report.h"

/* OUTPUT is what qrsh -inherit and its command wrote. Returns false if none of it is qrsh's own
 * complaint. Otherwise sets R, which quotes it, and whether another attempt is worth making. */
bool qrsh_errors_explain(const char *output, const char *host, struct report *r, bool *may_pass);
