/* What the logs of execd and qmaster, where they can be read, say of a job's end. Nothing else
 * tells which limit it was, or on most releases who deleted it. The calls block. */
#pragma once

#include "lib/job/job_end.h"
#include "lib/util/error.h"

struct ge_log_search {
    const char *job;  /* "42" or "42.7" */
    size_t bytes;     /* from a log's end */
    int64_t since_ms; /* by the calendar, or 0: earlier lines are of a run that was requeued */
};

/* Looks in the file "messages" in DIRECTORY, and adds to E what it finds. */
int ge_messages_read(const char *directory, const struct ge_log_search *s, struct job_end *e,
                     struct error *err);

/* The same in qmaster's directory. */
int ge_messages_read_qmaster(const struct ge_log_search *s, struct job_end *e, struct error *err);

/* Whether the job, which has passed a soft limit and ended as E says, did not outlive that warning.
 */
bool ge_died_of_warning(const struct ge_log_search *s, const struct job_end *e);

/* As ge_messages_read() for one line, which is changed. */
void ge_messages_take(char *line, const char *job, struct job_end *e);

/* Says in E that the job was ended at the limit NAME, such as h_vmem. */
void ge_end_at_limit(struct job_end *e, const char *name);
