/* A job's log on the disk, as the state of an io_thread that is given its lines. */
#pragma once

#include "lib/job/settings.h"
#include "lib/util/io_thread.h"

struct logfile;

extern const struct io_thread_ops logfile_ops;

/* Touches no file. The thread's finish() frees it. */
struct logfile *logfile_create(const char *job_id, const struct settings *s);

/* At finish(), the log is to give way to a short record of these LINES, if any, unless an earlier
 * run of the job has left it. Takes LINES. Call it once, before io_thread_finish(). */
void logfile_shorten(struct logfile *file, char *lines);

/* Appends the LAST_BYTES of the job's log to TEXT, if it has one of ours. It may block. */
void logfile_read(const char *job_id, const struct settings *s, size_t last_bytes,
                  struct buf *text);

/* The log is that of the same run, which logfile_read() gave. */
void logfile_adopt(struct logfile *file);
