/* The file that sensor.file names, in which the site's syslog collects qtether's failures.
 *
 * Each line is "sender=UID MESSAGE". The UID is the one that the kernel gave to rsyslog, and the
 * MESSAGE is whatever that user sent. No other format of rsyslog's lets a sender begin a line. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "lib/util/error.h"

/* Opens it for reading and fills ST. A file that a user may have written is refused. */
int faillog_open(const char *path, struct stat *st, struct error *err);

/* The message in LINE, and its sender's UID. NULL if the log does not vouch for one. */
const char *faillog_message(const char *line, uint32_t *uid);
