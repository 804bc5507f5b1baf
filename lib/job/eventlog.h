/* A job's event log, in the format of docs/troubleshooting.md, and its lines in syslog. The leader
 * writes it. Only eventlog_resume() and eventlog_close() wait on a file system. */
#pragma once

#include "lib/job/job_digest.h"
#include "lib/job/report.h"
#include "lib/job/settings.h"

enum {
    EVENTLOG_VERSION = 1
};

struct eventlog;

/* Never fails: where the log cannot be written, events are dropped. A job that was requeued
 * continues its log. */
struct eventlog *eventlog_open(const char *scheduler, const char *job_id, const struct settings *s);

/* The log of a job whose leader was killed before it could conclude, or NULL. */
struct eventlog *eventlog_resume(const char *scheduler, const char *job_id,
                                 const struct settings *s);

/* A step that went well, such as "host-up". HOST, and FROM, the host that acts on it, may be NULL.
 */
void eventlog_step(struct eventlog *log, const char *event, const char *host, const char *from);

/* Any event, with its name under "event". Takes EVENT. */
void eventlog_add(struct eventlog *log, json_t *event);

/* Trouble, which keeps the log after the job: "retry", "link-down", and the failures
 * "host-failed", "host-lost" and "task-failed", each of which also gets a syslog line. */
void eventlog_trouble(struct eventlog *log, const char *event, const struct report *r);

/* Tells syslog what is known so far, for a job that may be killed before it can conclude. That can
 * be a millisecond later, so it waits until the line is out; for a syslog that hangs, once and
 * briefly. */
void eventlog_tell_ahead(struct eventlog *log);

/* Logs how the job has ended, and sends its line to syslog. Only the first call counts. */
void eventlog_conclude(struct eventlog *log, const struct job_end *end);

/* Of all events so far, also those that were dropped. */
const struct job_digest *eventlog_digest(const struct eventlog *log);

/* Whether no event waits to be written. */
bool eventlog_is_written(const struct eventlog *log);

/* Waits at most a second for what is queued. A log without trouble or failure is then replaced by
 * a short record. Accepts NULL. */
void eventlog_close(struct eventlog *log);
