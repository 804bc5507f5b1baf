/* A job's event log, in the format of docs/troubleshooting.md. The leader writes it; no call here
 * waits on a file system. */
#pragma once

#include "lib/job/report.h"
#include "lib/job/settings.h"

enum {
    EVENTLOG_VERSION = 1
};

struct eventlog;

/* Never fails: where the log cannot be written, events are dropped. A job that was requeued
 * continues its log. */
struct eventlog *eventlog_open(const char *scheduler, const char *job_id, const struct settings *s);

/* A step that went well: "job-start", "host-starting", "host-up", "link-resumed", "host-left",
 * "suspended", "continued", "job-end". HOST, and FROM, the host that acts on it, may be NULL. */
void eventlog_step(struct eventlog *log, const char *event, const char *host, const char *from);

/* Trouble, which keeps the log after the job: "retry", "link-down", and the failures
 * "host-failed", "host-lost" and "task-failed", each of which also gets a syslog line. */
void eventlog_trouble(struct eventlog *log, const char *event, const struct report *r);

/* Waits at most a second for what is queued. Accepts NULL. */
void eventlog_close(struct eventlog *log);
