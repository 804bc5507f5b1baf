#include "lib/job/eventlog_history.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static enum event_kind kind_of(const char *name)
{
    static const char *const names[] = {[EVENT_JOB_START] = "job-start",
                                        [EVENT_JOB_END] = "job-end",
                                        [EVENT_HOST_STARTING] = "host-starting",
                                        [EVENT_HOST_UP] = "host-up",
                                        [EVENT_LINK_RESUMED] = "link-resumed",
                                        [EVENT_HOST_LEFT] = "host-left",
                                        [EVENT_RETRY] = "retry",
                                        [EVENT_LINK_DOWN] = "link-down",
                                        [EVENT_HOST_FAILED] = "host-failed",
                                        [EVENT_HOST_LOST] = "host-lost",
                                        [EVENT_TASK_FAILED] = "task-failed"};

    for (enum event_kind kind = EVENT_JOB_START; kind < COUNT_OF(names); kind++)
        if (!strcmp(name, names[kind]))
            return kind;
    return EVENT_OTHER;
}

bool event_is_failure(const struct event *e)
{
    return e->line && e->kind >= EVENT_HOST_FAILED;
}

bool event_is_retry(const struct event *e)
{
    return e->line && (e->kind == EVENT_RETRY || e->kind == EVENT_LINK_DOWN);
}

bool job_report_ended(const struct job_report *s)
{
    for (size_t i = s->count; i-- > 0 && s->events[i].kind != EVENT_JOB_START;)
        if (s->events[i].kind == EVENT_JOB_END)
            return true;
    return false;
}

int64_t job_report_length_ms(const struct job_report *s)
{
    return s->events[s->count - 1].ms - s->events[0].ms;
}

struct stamp stamp_of(int64_t ms)
{
    struct stamp stamp;
    time_t seconds = ms / 1000;
    struct tm utc;
    size_t len = strftime(stamp.s, sizeof stamp.s, "%FT%T", gmtime_r(&seconds, &utc));

    snprintf(stamp.s + len, sizeof stamp.s - len, ".%03dZ", (int)(ms % 1000));
    return stamp;
}

/* Negative if TEXT is not a time. */
static int64_t parse_stamp(const char *text)
{
    struct tm utc = {0};
    const char *p = strptime(text, "%Y-%m-%dT%H:%M:%S", &utc);

    if (!p)
        return -1;
    int64_t ms = (int64_t)timegm(&utc) * 1000;

    if (*p == '.')
        for (int64_t scale = 100; *++p >= '0' && *p <= '9'; scale /= 10)
            ms += scale * (*p - '0');
    return strcmp(p, "Z") != 0 ? -1 : ms;
}

/* INDEX gives the place of each job in this file, which may be several logs joined. */
static struct job_report *job_report_for(struct eventlog_history *h, json_t *index,
                                         const char *path, const json_t *line)
{
    const char *job = json_get_text(line, "job");

    if (!json_object_get(index, job)) {
        json_put_count(index, job, h->count);
        h->jobs = xreallocarray(h->jobs, h->count + 1, sizeof *h->jobs);
        h->jobs[h->count++] = (struct job_report){
            .job = xstrdup(job),
            .scheduler = xstrdup(json_get_text(line, "scheduler")),
            .path = xstrdup(path),
        };
    }
    return &h->jobs[json_get_count(index, job)];
}

static void add_event(struct job_report *s, json_t *line, int64_t ms)
{
    struct event e = {
        .kind = kind_of(json_get_text(line, "event")),
        .ms = s->count ? MAX(ms, s->events[s->count - 1].ms) : ms,
        .name = xstrdup(json_get_text(line, "event")),
        .host = xstrdup(json_get_text(line, "host")),
        .from = xstrdup(json_get_text(line, "from")),
        .line = *json_get_text(line, "code") ? json_incref(line) : NULL,
    };

    if (!(s->count & (s->count + 1))) /* one short of a power of two */
        s->events = xreallocarray(s->events, 2 * s->count + 1, sizeof *s->events);
    s->events[s->count++] = e;
    s->failures += event_is_failure(&e);
    s->retries += event_is_retry(&e);
    s->runs += e.kind == EVENT_JOB_START;
    s->dropped += json_get_count(line, "dropped_before");
}

static bool add_line(struct eventlog_history *h, json_t *index, const char *path, json_t *line)
{
    int64_t ms = parse_stamp(json_get_text(line, "time"));

    if (ms < 0 || !json_get_count(line, "version") || !*json_get_text(line, "event") ||
        !*json_get_text(line, "job"))
        return false;
    add_event(job_report_for(h, index, path, line), line, ms);
    return true;
}

/* After a crash, a file on NFS can have a run of NULs where its lost lines were. */
static const char *skip_filler(const char *p, const char *end)
{
    while (p < end && (!*p || strchr(" \t\r", *p)))
        p++;
    return p;
}

void eventlog_history_add(struct eventlog_history *h, const char *path, const char *text,
                          size_t len, struct log_notes *notes)
{
    json_t *index = xcheck(json_object());
    size_t number = 0;

    *notes = (struct log_notes){0};
    for (size_t at = 0; at < len;) {
        const char *newline = memchr(text + at, '\n', len - at);
        const char *end = newline ? newline : text + len;
        const char *start = skip_filler(text + at, end);

        at = (size_t)(end - text) + 1;
        number++;
        if (start == end)
            continue;
        json_error_t fault;
        json_t *line = json_loadb(start, (size_t)(end - start), 0, &fault);

        notes->version = MAX(notes->version, json_get_count(line, "version"));
        if (add_line(h, index, path, line))
            notes->events++;
        else if (!newline && !line && *start == '{' &&
                 json_error_code(&fault) != json_error_end_of_input_expected)
            notes->torn = true;
        else if (!notes->bad_lines++)
            notes->first_bad_line = number;
        json_decref(line);
    }
    json_decref(index);
}

void eventlog_history_free(struct eventlog_history *h)
{
    for (size_t n = 0; n < h->count; n++) {
        struct job_report *s = &h->jobs[n];

        for (size_t i = 0; i < s->count; i++) {
            free(s->events[i].name);
            free(s->events[i].host);
            free(s->events[i].from);
            json_decref(s->events[i].line);
        }
        free(s->events);
        free(s->job);
        free(s->scheduler);
        free(s->path);
    }
    free(h->jobs);
    *h = (struct eventlog_history){0};
}
