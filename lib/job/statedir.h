/* The owner's state directory, ~/.local/state/qtether, and the place of event logs. */
#pragma once

#include "lib/job/settings.h"
#include "lib/util/error.h"

/* Peculiar enough that pruning a directory of the user's choice takes nothing else. */
#define LOG_SUFFIX ".qtlog"
#define RECORD_SUFFIX ".qtjob" /* what is kept of a log without trouble */

/* These touch no file system while HOME is set. The caller frees the result. */
char *statedir_path(void);
char *statedir_logs(const struct settings *s);

/* Whether NAME, a job's id or a file's name, is JOB's by more than its id alone. Job 42 has the
 * file 42.qtlog, the array tasks 42.1 and 42[1].server, and on PBS the full id 42.server. */
bool statedir_name_is_of(const char *name, const char *job);

/* Everything below may block. */

/* Makes PATH and its missing parents with mode 700. */
int statedir_make(const char *path, struct error *err);

/* Replaces the file at PATH in one step, making its directory if need be. It also prunes the files
 * there with the same suffix that no job can still need. */
int statedir_put(const char *path, const struct buf *text, struct error *err);

struct statedir_bound {
    unsigned days, count;
    uint64_t bytes; /* of all together */
};

/* For whoever has just added a file there: removes the oldest of our own files in PATH whose names
 * end in SUFFIX, until the rest are within BOUND. It looks once an hour, and whenever a tenth of
 * the count has been added, so that the tasks of a large array job do not each walk the directory.
 */
void statedir_prune(const char *path, const char *suffix, const struct statedir_bound *bound);
