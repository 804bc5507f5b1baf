/* The last that is done for a job: its end is put on record, sent to syslog and, if the scheduler
 * ended it, told on its stderr. The calls wait a few seconds at most, and run no event loop. */
#pragma once

#include "lib/job/eventlog.h"

struct end_question {
    struct job job;
    bool script_is_over;
    bool cut_short;      /* work was going on as it ended */
    uint64_t deadline;   /* for commands */
    int64_t began_ms;    /* this run of it, by the calendar */
    char lost_host[256]; /* the first whose agent ended before the job did, or empty */
};

/* A scheduler's way to tell, on a job's master host, how that job has just ended. Both may block.
 */
struct end_reader {
    /* It asks the scheduler's server nothing for a job that seems to have ended by itself. */
    void (*read)(const struct end_question *q, struct job_end *e);

    /* The file that is the job's stderr, or NULL. The caller frees it. */
    char *(*find_stderr)(const struct job *job);
};

/* READER may be NULL. It does nothing if LOG has its conclusion. */
void conclusion_draw(struct eventlog *log, const struct end_reader *reader, struct end_question q);

/* The same, if JOB has a log that its leader was not left the time to conclude. */
void conclusion_draw_for_leader(const struct job *job, const struct end_reader *reader);
