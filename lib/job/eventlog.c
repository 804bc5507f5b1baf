#include "lib/job/eventlog.h"

#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "lib/job/eventlog_history.h"
#include "lib/job/logfile.h"
#include "lib/job/report_json.h"
#include "lib/job/syslog_line.h"
#include "lib/job/verdict.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

/* Past a limit events are dropped, and counted. */
enum {
    QUEUE_MAX = 1 << 20,
    FILE_MAX = 16 << 20,
    RECORD_MAX = 1 << 20, /* a job with more to tell keeps its whole log */
    LAST_LINE_BYTES = 16 << 10,
    AHEAD_WAIT_MS = 200,
    CLOSE_WAIT_MS = 1000
};

/* In halves of those limits, so that a flood of lesser events cannot push out the greater. */
enum event_weight {
    WEIGHT_ROUTINE = 1,
    WEIGHT_USUAL = 2,
    WEIGHT_VITAL = 4
};

struct eventlog {
    char *scheduler;
    char *job_id;
    struct logfile *file;
    struct io_thread *to_file;
    struct io_thread *to_syslog; /* apart, so that a hung home directory does not silence it */
    bool stuck;                  /* that thread has been waited for in vain */
    size_t posted;
    uint64_t dropped;
    struct job_digest digest;
    struct buf record; /* the lines that are about no one host */
    bool had_trouble;
    bool keep; /* the whole log */
};

/* Each line begins with its priority. */
static void write_syslog(void *arg, struct buf *text)
{
    (void)arg;
    openlog("qtether", LOG_PID, LOG_USER);
    for (const char *line = text_take_line(text); line; line = text_take_line(text))
        syslog(*line - '0', "%s", line + 1);
    closelog();
}

static const struct io_thread_ops syslog_ops = {write_syslog, NULL};

static struct eventlog *create(const char *scheduler, const char *job_id, const struct settings *s)
{
    struct eventlog *log = xcalloc(1, sizeof *log);

    log->scheduler = xstrdup(scheduler);
    log->job_id = xstrdup(job_id);
    log->file = logfile_create(job_id, s);
    return log;
}

/* The thread for syslog is there from the start, since a job without hooks is killed at its end. */
static struct eventlog *start_threads(struct eventlog *log)
{
    log->to_file = io_thread_start(&logfile_ops, log->file);
    log->to_syslog = io_thread_start(&syslog_ops, NULL);
    return log;
}

struct eventlog *eventlog_open(const char *scheduler, const char *job_id, const struct settings *s)
{
    return start_threads(create(scheduler, job_id, s));
}

static bool is_about_one_host(const json_t *event)
{
    return *json_get_text(event, "host") && strcmp(json_get_text(event, "event"), "job-start") != 0;
}

/* Returns its line, for the caller to free. */
static char *remember(struct eventlog *log, json_t *event, int64_t ms)
{
    char *json = xcheck(json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII));
    char *line = xasprintf("%s\n", json);

    job_digest_add(&log->digest, event, ms);
    log->had_trouble |= *json_get_text(event, "code") != '\0';
    log->keep |=
        log->had_trouble || event_tells_of_failed_work(event) || log->record.len > RECORD_MAX;
    if (log->keep)
        buf_free(&log->record);
    else if (!is_about_one_host(event))
        buf_add(&log->record, line, strlen(line));
    free(json);
    return line;
}

/* Spares the end of a job the reading of a long log. A quote in a text is escaped. */
static bool ends_with_conclusion(const char *job_id, const struct settings *s)
{
    struct buf tail = {0};
    bool found = false;

    logfile_read(job_id, s, LAST_LINE_BYTES, &tail);
    for (const char *line; (line = text_take_line(&tail));)
        found = strstr(line, "\"event\":\"job-exit\"");
    buf_free(&tail);
    return found;
}

struct eventlog *eventlog_resume(const char *scheduler, const char *job_id,
                                 const struct settings *s)
{
    struct eventlog_history history = {0};
    struct eventlog *log = NULL;
    struct log_notes notes;
    struct buf text = {0};

    if (ends_with_conclusion(job_id, s))
        return NULL;
    logfile_read(job_id, s, SIZE_MAX, &text);
    eventlog_history_add(&history, "", text.data, text.len, &notes);
    if (history.count == 1 && !job_report_concluded(history.jobs)) {
        log = create(scheduler, job_id, s);
        log->keep = history.jobs->runs > 1;
        for (size_t i = 0; i < history.jobs->count; i++)
            free(remember(log, history.jobs->events[i].json, history.jobs->events[i].ms));
        logfile_adopt(log->file);
        start_threads(log);
    }
    eventlog_history_free(&history);
    buf_free(&text);
    return log;
}

/* Takes FACTS. */
static void post(struct eventlog *log, json_t *facts, enum event_weight weight)
{
    int64_t now = (int64_t)clock_calendar_ms();
    json_t *event = xcheck(json_object());

    json_put_count(event, "version", EVENTLOG_VERSION);
    json_put_text(event, "time", stamp_of(now).s);
    json_put_text(event, "scheduler", log->scheduler);
    json_put_text(event, "job", log->job_id);
    json_object_update_missing(event, facts);
    if (log->dropped)
        json_put_count(event, "dropped_before", log->dropped);

    char *line = remember(log, event, now);
    if (log->posted < (size_t)weight * FILE_MAX / 2 &&
        io_thread_send(log->to_file, line, (size_t)weight * QUEUE_MAX / 2)) {
        log->posted += strlen(line);
        log->dropped = 0;
    } else {
        log->dropped++;
    }
    free(line);
    json_decref(event);
    json_decref(facts);
}

void eventlog_step(struct eventlog *log, const char *event, const char *host, const char *from)
{
    json_t *step = json_event(event);

    json_put_text(step, "host", host);
    json_put_text(step, "from", from);
    post(log, step, strcmp(event, "job-end") ? WEIGHT_USUAL : WEIGHT_VITAL);
}

void eventlog_add(struct eventlog *log, json_t *event)
{
    bool routine = !strcmp(json_get_text(event, "event"), "memory-high");

    post(log, event,
         event_tells_of_failed_work(event) ? WEIGHT_VITAL
         : routine                         ? WEIGHT_ROUTINE
                                           : WEIGHT_USUAL);
}

static void tell_syslog(struct eventlog *log, struct buf *line)
{
    buf_add(line, "\n", 1);
    if (!log->to_syslog)
        log->to_syslog = io_thread_start(&syslog_ops, NULL);
    io_thread_send(log->to_syslog, buf_str(line), QUEUE_MAX);
    buf_free(line);
}

void eventlog_trouble(struct eventlog *log, const char *event, const struct report *r)
{
    json_t *trouble = json_event(event);
    bool failure = strcmp(event, "retry") != 0 && strcmp(event, "link-down") != 0;
    struct buf line = {0};

    json_put_report(trouble, r);
    post(log, trouble, failure ? WEIGHT_VITAL : WEIGHT_USUAL);
    if (!failure)
        return;
    buf_printf(&line, "%d", LOG_WARNING);
    syslog_line_of_failure(log->job_id, event, r, &line);
    tell_syslog(log, &line);
}

/* A run outside any scheduler says nothing of a site, and must not push out the records of jobs. */
static bool is_local(const struct eventlog *log)
{
    return !strcmp(log->scheduler, "local");
}

static void tell_digest(struct eventlog *log)
{
    struct buf line = {0};

    if (is_local(log))
        return;
    buf_printf(&line, "%d", LOG_INFO);
    syslog_line_of_job(&log->digest, &line);
    tell_syslog(log, &line);
}

void eventlog_tell_ahead(struct eventlog *log)
{
    uint64_t give_up = clock_ms() + AHEAD_WAIT_MS;

    if (log->digest.concluded)
        return;
    tell_digest(log);
    while (log->to_syslog && !log->stuck && !io_thread_idle(log->to_syslog)) {
        usleep(100);
        log->stuck = clock_ms() > give_up;
    }
}

void eventlog_conclude(struct eventlog *log, const struct job_end *end)
{
    if (log->digest.concluded)
        return;

    json_t *event = json_event("job-exit");
    job_end_to_json(event, end);
    post(log, event, WEIGHT_VITAL);
    tell_digest(log);
}

const struct job_digest *eventlog_digest(const struct eventlog *log)
{
    return &log->digest;
}

bool eventlog_is_written(const struct eventlog *log)
{
    return !log->to_file || io_thread_idle(log->to_file);
}

void eventlog_close(struct eventlog *log)
{
    uint64_t deadline = clock_ms() + CLOSE_WAIT_MS;

    if (!log)
        return;
    if (is_local(log) && !log->had_trouble)
        logfile_shorten(log->file, xstrdup(""));
    else if (!log->keep && !verdict_is_failure(verdict_of(&log->digest)))
        logfile_shorten(log->file, xstrdup(buf_str(&log->record)));
    if (!log->to_file)
        logfile_ops.finish(log->file);
    io_thread_finish(log->to_file, deadline);
    io_thread_finish(log->to_syslog, deadline);
    job_digest_free(&log->digest);
    buf_free(&log->record);
    free(log->scheduler);
    free(log->job_id);
    free(log);
}
