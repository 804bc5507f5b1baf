/* Event logs, read back. A zeroed history is empty. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/calendar.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

enum event_kind {
    EVENT_OTHER, /* a name that this release does not know */
    EVENT_JOB_START,
    EVENT_JOB_END,
    EVENT_HOST_STARTING,
    EVENT_HOST_UP,
    EVENT_LINK_RESUMED,
    EVENT_HOST_LEFT,
    EVENT_RETRY,
    EVENT_LINK_DOWN,
    EVENT_HOST_FAILED,
    EVENT_HOST_LOST,
    EVENT_TASK_FAILED,
    EVENT_JOB_EXIT,
    EVENT_DETAIL /* of steps, farms or memory, which are no part of the hosts' story */
};

struct event {
    enum event_kind kind;
    int64_t ms; /* since the epoch, and never before the job's previous event */
    json_t *json;
    const char *name, *host, *from; /* in JSON; the last two may be empty */
    json_t *line;                   /* JSON if it has a cause code, or else NULL */
};

/* One job's events from one file. There is at least one. */
struct job_report {
    char *job;
    char *scheduler;
    char *path;
    uid_t owner; /* of the file; for the reader to set */
    struct event *events;
    size_t count;
    uint64_t failures, retries;
    uint64_t dropped; /* by the writer */
    unsigned runs;
};

struct eventlog_history {
    struct job_report *jobs;
    size_t count;
};

/* What was odd about a file. */
struct log_notes {
    size_t events;
    size_t bad_lines;
    size_t first_bad_line; /* from 1 */
    bool torn;             /* the last line stops short; it is not counted as bad */
    uint64_t version;      /* the highest seen */
};

/* Adds the events in the LEN bytes of TEXT, which may hold anything. */
void eventlog_history_add(struct eventlog_history *h, const char *path, const char *text,
                          size_t len, struct log_notes *notes);

void eventlog_history_remove(struct eventlog_history *h, size_t index);
void eventlog_history_free(struct eventlog_history *h);

bool event_is_failure(const struct event *e);
bool event_is_retry(const struct event *e);

/* Whether the last run's end was recorded; and how it ended. */
bool job_report_ended(const struct job_report *s);
bool job_report_concluded(const struct job_report *s);
int64_t job_report_length_ms(const struct job_report *s);
