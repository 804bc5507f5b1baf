#include "plugin/gridengine/failures.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/strv.h"

/* These say something about the job, its PE or the sender, and nothing about the host. */
static const char *const not_the_host[] = {
    "host-not-granted", "name-unresolved", "task-refused",  "exec-failed",
    "cwd-missing",      "out-of-memory",   "limit-reached",
};

/* Equal, or one is the other without its domain. */
static bool same_host(const char *a, const char *b)
{
    size_t len = MIN(strlen(a), strlen(b));
    const char *longer = a[len] ? a : b;

    return !strncasecmp(a, b, len) &&
           (!longer[len] || (longer[len] == '.' && !memchr(a, '.', len)));
}

static bool blames(char *const *words, const char *host)
{
    const char *named = strv_get(words, "host");
    const char *code = strv_get(words, "code");

    if (!named || !code || !same_host(named, host))
        return false;
    for (size_t i = 0; i < COUNT_OF(not_the_host); i++)
        if (!strcmp(code, not_the_host[i]))
            return false;
    return true;
}

static size_t place_for(struct failures *f, const char *job)
{
    size_t oldest = 0;

    for (size_t i = 0; i < f->count; i++) {
        if (!strncmp(f->v[i].job, job, FAILURES_JOB_MAX - 1))
            return i;
        if (f->v[i].when_ms < f->v[oldest].when_ms)
            oldest = i;
    }
    return f->count < FAILURES_MAX ? f->count++ : oldest;
}

void failures_note(struct failures *f, const char *line, const char *host, uint64_t now_ms)
{
    const char *tag = strstr(line, "qtether[");
    struct strv words = {0};

    if (tag)
        strv_split(&words, tag, " ");

    const char *job = strv_get(words.v, "job");
    if (job && blames(words.v, host)) {
        size_t at = place_for(f, job);

        snprintf(f->v[at].job, FAILURES_JOB_MAX, "%s", job);
        f->v[at].when_ms = now_ms;
    }
    strv_free(&words);
}

size_t failures_recent(const struct failures *f, uint64_t window_ms, uint64_t now_ms)
{
    size_t count = 0;

    for (size_t i = 0; i < f->count; i++)
        count += now_ms - f->v[i].when_ms < window_ms;
    return count;
}
