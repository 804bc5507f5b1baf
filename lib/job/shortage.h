/* Telling that a host has run short of something. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/job/report.h"

/* Says in R which limit ERRNUM points to. */
void shortage_explain(int errnum, struct report *r);

/* How many processes the kernel has killed for memory on this host, for any cgroup too. */
uint64_t shortage_oom_kills(void);

/* Whether this process can open nothing more. */
bool shortage_of_descriptors(void);
