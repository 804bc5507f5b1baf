#include "plugin/gridengine/hooks/failure_count.h"

#include "lib/job/cause.h"
#include "lib/job/faillog.h"
#include "lib/job/hostname.h"
#include "lib/util/strv.h"

static bool blames(char *const *words, const char *host)
{
    const char *named = strv_get(words, "host");
    const char *code = strv_get(words, "code");

    return named && code && hostname_same(named, host) &&
           cause_may_lie_with(cause_from_name(code), FAULT_HOST);
}

static size_t place_for(struct failures *f, uint32_t uid)
{
    size_t oldest = 0;

    for (size_t i = 0; i < f->count; i++) {
        if (f->v[i].uid == uid)
            return i;
        if (f->v[i].when_ms < f->v[oldest].when_ms)
            oldest = i;
    }
    return f->count < FAILURES_MAX ? f->count++ : oldest;
}

void failures_note(struct failures *f, const char *line, const char *host, uint64_t now_ms)
{
    uint32_t uid;
    const char *message = faillog_message(line, &uid);
    struct strv words = {0};

    if (!message) {
        f->count = 0;
        f->unvouched = true;
        f->unvouched_ms = now_ms;
        return;
    }
    strv_split(&words, message, " ");
    if (blames(words.v, host)) {
        size_t at = place_for(f, uid);

        f->v[at].uid = uid;
        f->v[at].when_ms = now_ms;
    }
    strv_free(&words);
}

size_t failures_recent(const struct failures *f, uint64_t window_ms, uint64_t now_ms)
{
    size_t count = 0;

    /* A line that follows one with no sender may be the forged rest of that. */
    for (size_t i = 0; i < f->count; i++)
        count += now_ms - f->v[i].when_ms < window_ms &&
                 !(f->unvouched && f->v[i].when_ms - f->unvouched_ms < window_ms);
    return count > 1 ? count : 0;
}
