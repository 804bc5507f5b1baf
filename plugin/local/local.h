/* No scheduler: the hosts are real agents on this machine, linked over loopback. */
#pragma once

#include "plugin/common/starter.h"

/* The grant for SPEC, "H[xSLOTS]", or for this machine alone if SPEC is NULL. */
int local_grant(const char *spec, struct grant *grant, struct error *err);
