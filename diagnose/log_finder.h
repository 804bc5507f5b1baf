/* Finds and reads what the arguments of `qtether why` name. */
#pragma once

#include "diagnose/syslog_reader.h"
#include "lib/job/eventlog_history.h"
#include "lib/util/strv.h"

/* Set SINCE_MS, and zero the rest. */
struct found_logs {
    int64_t since_ms; /* jobs that ended before it are left out */

    struct eventlog_history history;
    json_t *farms; /* a report on each journal */

    /* Jobs that were named, and have one log or none. It is their logs' ids that are here. */
    struct strv jobs;
    char *directory; /* where they were looked for */

    struct rates *rates; /* of syslog's lines and the logs together */
    bool has_syslog;
    struct syslog_counts lines;
};

/* Each of NAMES, which ends with NULL, is a job, a log, a directory of logs, a farm's journal, or a
 * file of syslog's or journalctl's lines; "-" is stdin. With none, all the user's logs are read.
 * Says on stderr what was odd. Returns false if one could not be read; the rest are read all the
 * same. */
bool log_finder_read(char *const *names, struct found_logs *found);

/* Whether PATH is named as a log, or is a file that begins like anything else that is read here. */
bool log_finder_is_input(const char *path);

/* The log of the job ID, or NULL. */
const struct job_report *found_logs_find(const struct found_logs *found, const char *id);

void found_logs_free(struct found_logs *found);
