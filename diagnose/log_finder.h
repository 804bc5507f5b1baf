/* Finds and reads the logs and journals that the arguments of `qtether why` name. */
#pragma once

#include "lib/job/eventlog_history.h"

/* Each of NAMES, which ends with NULL, is a job, a log, a directory of logs or a farm's journal,
 * whose report is appended to FARMS. With none, all the user's logs are read. Says on stderr what
 * was odd. Returns false if one could not be read; the rest are read all the same. */
bool log_finder_read(char *const *names, struct eventlog_history *h, json_t *farms);
