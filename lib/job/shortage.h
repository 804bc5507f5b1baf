/* Telling that a host has run short of something. */
#pragma once

#include "lib/job/report.h"

/* Says in R which limit ERRNUM points to. */
void shortage_explain(int errnum, struct report *r);
