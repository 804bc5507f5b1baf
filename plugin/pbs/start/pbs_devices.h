/* The GPUs of a job: those of the cgroups hook, Torque's file, or a variable that a site's hook
 * sets.
 */
#pragma once

#include "plugin/common/device_reader.h"

extern const struct device_reader pbs_device_reader;
