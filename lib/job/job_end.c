#include "lib/job/job_end.h"

#include <string.h>

#include "lib/job/report.h"
#include "lib/util/json.h"

static const char *const kinds[END_KINDS] = {"unknown", "exited",   "killed",  "deleted",
                                             "failed",  "at-limit", "waiting", "running"};
static const char *const resources[LIMITED_KINDS] = {"", "time", "cpu", "memory"};

#define FILL(field, from)                                                                          \
    if (!*(field))                                                                                 \
    REPORT_SET(field, "%s", from)

void job_end_join(struct job_end *e, const struct job_end *more)
{
    struct job_end best = more->kind > e->kind && !*e->by ? *more : *e;
    const struct job_end *first = e->has_status ? e : more;

    best.has_status = first->has_status;
    best.status = first->status;
    if (more->kind == e->kind && (!e->limited || e->limited == more->limited)) {
        best.limited = more->limited;
        FILL(best.words, more->words);
        FILL(best.by, more->by);
        FILL(best.limit, more->limit);
        FILL(best.host, more->host);
        if (!strcmp(best.limit, more->limit))
            FILL(best.limit_value, more->limit_value);
        best.peak_bytes = best.peak_bytes ? best.peak_bytes : more->peak_bytes;
        best.allowed_bytes = best.allowed_bytes ? best.allowed_bytes : more->allowed_bytes;
    }
    *e = best;
}

void job_end_to_json(json_t *object, const struct job_end *e)
{
    json_put_text(object, "how", kinds[e->kind]);
    if (e->has_status)
        json_put_count(object, "status", (uint64_t)e->status);
    json_put_text(object, "words", e->words);
    json_put_text(object, "by", e->by);
    json_put_text(object, "resource", resources[e->limited]);
    json_put_text(object, "limit", e->limit);
    json_put_text(object, "limit_value", e->limit_value);
    json_put_text(object, "limit_host", e->host);
    if (e->peak_bytes)
        json_put_count(object, "peak_bytes", e->peak_bytes);
    if (e->allowed_bytes)
        json_put_count(object, "allowed_bytes", e->allowed_bytes);
}

static unsigned place_of(const char *word, const char *const *words, unsigned count)
{
    while (--count && strcmp(word, words[count]) != 0)
        continue;
    return count;
}

void job_end_from_json(const json_t *object, struct job_end *e)
{
    *e = (struct job_end){
        .kind = place_of(json_get_text(object, "how"), kinds, END_KINDS),
        .has_status = json_is_integer(json_object_get(object, "status")),
        .status = (int)MIN(json_get_count(object, "status"), UINT16_MAX),
        .limited = place_of(json_get_text(object, "resource"), resources, LIMITED_KINDS),
        .peak_bytes = json_get_count(object, "peak_bytes"),
        .allowed_bytes = json_get_count(object, "allowed_bytes"),
    };
    REPORT_SET(e->words, "%s", json_get_text(object, "words"));
    REPORT_SET(e->by, "%s", json_get_text(object, "by"));
    REPORT_SET(e->limit, "%s", json_get_text(object, "limit"));
    REPORT_SET(e->limit_value, "%s", json_get_text(object, "limit_value"));
    REPORT_SET(e->host, "%s", json_get_text(object, "limit_host"));
}
