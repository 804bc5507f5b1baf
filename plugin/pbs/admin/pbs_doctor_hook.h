/* Whether what "qtether install pbs" set up still holds. */
#pragma once

#include "plugin/common/doctor.h"

/* Root on the server's host sees the hook itself. Inside a job, anyone sees what it has done. */
void doctor_check_pbs_hook(struct exam *exam, uint64_t deadline);
