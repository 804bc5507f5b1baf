#include "lib/job/eventlog_history.h"

#include <stdlib.h>
#include <string.h>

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
                                        [EVENT_TASK_FAILED] = "task-failed",
                                        [EVENT_JOB_EXIT] = "job-exit"};
    static const char *const details[] = {"linked",           "packets-lost", "memory-high",
                                          "step-start",       "step-end",     "farm-end",
                                          "farm-task-failed", "farm-steps"};

    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (!strcmp(name, details[i]))
            return EVENT_DETAIL;
    for (enum event_kind kind = EVENT_JOB_START; kind < COUNT_OF(names); kind++)
        if (!strcmp(name, names[kind]))
            return kind;
    return EVENT_OTHER;
}

bool event_is_failure(const struct event *e)
{
    return e->line && e->kind >= EVENT_HOST_FAILED && e->kind <= EVENT_TASK_FAILED;
}

bool event_is_retry(const struct event *e)
{
    return e->line && (e->kind == EVENT_RETRY || e->kind == EVENT_LINK_DOWN);
}

static bool last_run_has(const struct job_report *s, enum event_kind kind)
{
    for (size_t i = s->count; i-- > 0 && s->events[i].kind != EVENT_JOB_START;)
        if (s->events[i].kind == kind)
            return true;
    return false;
}

bool job_report_ended(const struct job_report *s)
{
    return last_run_has(s, EVENT_JOB_END) || job_report_concluded(s);
}

bool job_report_concluded(const struct job_report *s)
{
    return last_run_has(s, EVENT_JOB_EXIT);
}

int64_t job_report_length_ms(const struct job_report *s)
{
    return s->events[s->count - 1].ms - s->events[0].ms;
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
        .json = json_incref(line),
        .name = json_get_text(line, "event"),
        .host = json_get_text(line, "host"),
        .from = json_get_text(line, "from"),
        .line = *json_get_text(line, "code") ? line : NULL,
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
    int64_t ms;
    const char *rest = calendar_parse(json_get_text(line, "time"), &ms);

    if (!rest || *rest || ms < 0 || !json_get_count(line, "version") ||
        !*json_get_text(line, "event") || !*json_get_text(line, "job"))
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

void eventlog_history_remove(struct eventlog_history *h, size_t index)
{
    struct job_report *s = &h->jobs[index];

    for (size_t i = 0; i < s->count; i++)
        json_decref(s->events[i].json);
    free(s->events);
    free(s->job);
    free(s->scheduler);
    free(s->path);
    memmove(s, s + 1, (--h->count - index) * sizeof *s);
}

void eventlog_history_free(struct eventlog_history *h)
{
    while (h->count)
        eventlog_history_remove(h, h->count - 1);
    free(h->jobs);
    *h = (struct eventlog_history){0};
}
