#include "guest/job_standing.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "plugin/common/submit.h"

enum {
    ASK_MS = 4000
};

static bool is_another_user(const char *name)
{
    struct passwd entry;
    struct passwd *user = NULL;
    char room[4096];

    return *name && getpwuid_r(getuid(), &entry, room, sizeof room, &user) == 0 && user &&
           strcmp(user->pw_name, name) != 0;
}

static enum job_standing judge(const struct job_inquiry *q, bool asked, struct error *why)
{
    if (is_another_user(q->owner)) {
        error_set(why, "job %s belongs to %s, and only its owner can enter it", q->id, q->owner);
        return STANDING_OF_ANOTHER;
    }
    if (q->end.kind == END_RUNNING)
        return STANDING_RUNS;
    if (q->end.kind == END_WAITING || (q->end.kind == END_UNKNOWN && *q->owner)) {
        error_set(why, "job %s has not started; 'qtether why %s' says what it waits for", q->id,
                  q->id);
        return STANDING_WAITS;
    }
    error_set(
        why, "job %s is not running%s%s: it has ended, or there is none; see 'qtether why %s'",
        q->id, q->unasked.count ? ", by " : "", q->unasked.count ? q->unasked.v[0] : "", q->id);
    return asked && (q->end.kind || !q->unasked.count) ? STANDING_GONE : STANDING_UNKNOWN;
}

enum job_standing job_standing_ask(enum scheduler_kind kind, const char *id, struct error *why)
{
    const struct scheduler_submit *scheduler = scheduler_submit(kind);
    static const struct job_digest no_record;
    struct job_inquiry q = {.deadline = clock_ms() + ASK_MS, .record = &no_record};
    bool asks = scheduler && scheduler->present() && *id >= '0' && *id <= '9';
    struct error ignored;

    snprintf(q.id, sizeof q.id, "%s", id);
    if (asks)
        scheduler->inquire(&q);

    enum job_standing standing = judge(&q, asks, why ? why : &ignored);
    strv_free(&q.unasked);
    strv_free(&q.request);
    return standing;
}
