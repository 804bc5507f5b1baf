/* The GPUs of a job: a resource map, or a variable that the site's prolog or starter_method sets.
 */
#pragma once

#include "plugin/common/device_reader.h"

extern const struct device_reader ge_device_reader;

/* As the reader's ask(), from the XML in which qstat describes JOB, "42" or "42.7". */
void ge_devices_parse(const char *xml, const char *job, const char *resource, json_t *by_host,
                      struct buf *submitted);
