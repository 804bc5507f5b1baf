#include "lib/job/job_digest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/job/report.h"

static bool is(const json_t *event, const char *name)
{
    return !strcmp(json_get_text(event, "event"), name);
}

bool event_tells_of_failed_work(const json_t *event)
{
    if (json_is_true(json_object_get(event, "guest"))) /* the job's work did not depend on it */
        return false;
    return is(event, "farm-task-failed") ||
           ((is(event, "step-end") || is(event, "farm-end")) && json_get_count(event, "status"));
}

char *event_describe_failed_work(const json_t *event)
{
    const char *failure = json_get_text(event, "failure");
    const char *cause = json_get_text(event, "cause");
    struct buf text = {0};

    if (is(event, "step-end"))
        buf_printf(&text, "step %" PRIu64 " (%s): ", json_get_count(event, "step"),
                   json_get_text(event, "command"));
    buf_printf(&text, "%s%s%s", failure, *failure && *cause ? ": " : "", cause);
    if (!*failure && !*cause)
        buf_printf(&text, "ended with status %" PRIu64, json_get_count(event, "status"));

    char *sentence = xstrdup(buf_str(&text));
    buf_free(&text);
    return sentence;
}

static struct job_contact *contact_with(struct job_digest *d, const json_t *event)
{
    const char *host = json_get_text(event, "host");

    if (!d->contact_index)
        d->contact_index = xcheck(json_object());
    if (!json_object_get(d->contact_index, host)) {
        if (!(d->contact_count & (d->contact_count + 1))) /* one short of a power of two */
            d->contacts = xreallocarray(d->contacts, 2 * d->contact_count + 1, sizeof *d->contacts);
        json_put_count(d->contact_index, host, d->contact_count);
        d->contacts[d->contact_count++] =
            (struct job_contact){.host = xstrdup(host), .from = xstrdup("")};
    }
    return &d->contacts[json_get_count(d->contact_index, host)];
}

bool job_contact_counts(const struct job_contact *c)
{
    return c->troubled || (c->reached && strcmp(c->from, c->host) != 0);
}

const struct job_contact *job_digest_contact(const struct job_digest *d, const char *host)
{
    for (size_t i = 0; i < d->contact_count; i++)
        if (hostname_same(d->contacts[i].host, host))
            return &d->contacts[i];
    return NULL;
}

static void take_contact(struct job_digest *d, const json_t *event)
{
    struct job_contact *c = contact_with(d, event);
    const char *code = json_get_text(event, "code");
    const char *from = json_get_text(event, "from");
    bool blamed = c->troubled && cause_points_at_cluster(c->cause);

    /* A process that dies breaks its link before its death is known. */
    if (blamed && c->cause == CAUSE_LINK_LOST && is(event, "host-lost"))
        c->cause = cause_from_name(code);

    if (*from && !blamed && strcmp(from, c->from) != 0) {
        free(c->from);
        c->from = xstrdup(from);
    }
    if (*code && !blamed && (!c->troubled || cause_points_at_cluster(cause_from_name(code)))) {
        c->troubled = true;
        c->cause = cause_from_name(code);
    }
    c->slots = (unsigned)MAX(c->slots, MIN(json_get_count(event, "slots"), UINT32_MAX));
    c->reached |= is(event, "host-up");
    c->lossy |= is(event, "packets-lost");
}

/* Takes SENTENCE. A report that comes during a step is told better by that step's end. */
static void take_failure(struct job_digest *d, const json_t *event, char *sentence)
{
    bool of_step = is(event, "step-end");
    const char *code =
        json_get_text(event, of_step || is(event, "farm-task-failed") ? "cause_code" : "code");

    if (d->failure && !(d->failure_awaits_step && of_step)) {
        free(sentence);
        return;
    }
    free(d->failure);
    d->failure = sentence;
    d->failure_awaits_step = !of_step && json_object_size(d->running);
    d->failure_is_memory = !strcmp(code, cause_name(CAUSE_OUT_OF_MEMORY));
    REPORT_SET(d->failure_host, "%s", json_get_text(event, "host"));
}

static void put_under(json_t **object, const char *key, json_t *value)
{
    if (!*object)
        *object = xcheck(json_object());
    json_object_set(*object, key, value);
}

struct step_key {
    char s[24];
};

static struct step_key key_of(uint64_t step)
{
    struct step_key key;

    snprintf(key.s, sizeof key.s, "%" PRIu64, step);
    return key;
}

bool job_digest_step_runs(const struct job_digest *d, uint64_t step)
{
    return json_object_get(d->running, key_of(step).s);
}

static void take_step(struct job_digest *d, json_t *event)
{
    struct step_key key = key_of(json_get_count(event, "step"));

    if (is(event, "step-start"))
        put_under(&d->running, key.s, json_object_get(event, "command"));
    else
        json_object_del(d->running, key.s);
}

static void take_host_event(struct job_digest *d, json_t *event, int64_t ms)
{
    const char *host = json_get_text(event, "host");

    take_contact(d, event);
    if ((is(event, "host-lost") || is(event, "host-left")) && !*d->lost_host && !d->ended) {
        REPORT_SET(d->lost_host, "%s", host);
        d->lost_ms = ms;
    }
    if (is(event, "host-failed") || is(event, "host-lost") || is(event, "task-failed"))
        take_failure(d, event,
                     xasprintf("%s: %s: %s", host, json_get_text(event, "code"),
                               json_get_text(event, "observed")));
    else if (is(event, "memory-high"))
        put_under(&d->memory, host, event);
}

static void begin(struct job_digest *d, const json_t *event, int64_t ms)
{
    job_digest_free(d);
    d->began_ms = ms;
    d->hosts = json_get_count(event, "hosts");
    REPORT_SET(d->job, "%s", json_get_text(event, "job"));
    REPORT_SET(d->scheduler, "%s", json_get_text(event, "scheduler"));
    REPORT_SET(d->pe, "%s", json_get_text(event, "pe"));
}

void job_digest_add(struct job_digest *d, json_t *event, int64_t ms)
{
    if (!*d->job || is(event, "job-start"))
        begin(d, event, ms);
    d->last_ms = d->ended ? d->last_ms : ms;
    if (is(event, "step-start") || is(event, "step-end"))
        take_step(d, event);
    if (event_tells_of_failed_work(event)) {
        take_failure(d, event, event_describe_failed_work(event));
    } else if (is(event, "linked")) {
        d->linked += json_get_count(event, "hosts");
        d->link_ms += json_get_count(event, "elapsed_ms");
    } else if (is(event, "job-end")) {
        d->ended = true;
    } else if (is(event, "job-exit")) {
        d->ended = d->concluded = true;
        job_end_from_json(event, &d->end);
        for (size_t i = 0; d->end.limited == LIMITED_MEMORY && i < d->contact_count; i++)
            if (d->contacts[i].cause == CAUSE_LINK_LOST) /* the kill has left nobody to say so */
                d->contacts[i].cause = CAUSE_OUT_OF_MEMORY;
    } else if (*json_get_text(event, "host")) {
        take_host_event(d, event, ms);
    }
}

void job_digest_free(struct job_digest *d)
{
    for (size_t i = 0; i < d->contact_count; i++) {
        free(d->contacts[i].host);
        free(d->contacts[i].from);
    }
    free(d->contacts);
    free(d->failure);
    json_decref(d->contact_index);
    json_decref(d->running);
    json_decref(d->memory);
    *d = (struct job_digest){0};
}
