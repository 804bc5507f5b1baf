#include "lib/util/calendar.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

enum {
    HOUR = 3600,
    DAY = 24 * HOUR
};

/* mktime() looks at the zone's file on every call, and a log has many lines an hour. */
static int64_t from_local(struct tm *local)
{
    static _Thread_local int64_t hour = INT64_MIN;
    static _Thread_local int64_t offset;
    int64_t as_if_utc = timegm(local);

    if (as_if_utc / HOUR != hour) {
        local->tm_isdst = -1;
        hour = as_if_utc / HOUR;
        offset = as_if_utc - mktime(local);
    }
    return as_if_utc - offset;
}

const char *calendar_parse(const char *text, int64_t *ms)
{
    struct tm tm = {0};
    const char *at = isdigit((unsigned char)*text) ? strptime(text, "%Y-%m-%d", &tm) : NULL;
    const char *rest;

    if (!at)
        return NULL;
    if ((*at == 'T' || *at == ' ') && (rest = strptime(at + 1, "%H:%M", &tm)))
        at = rest;
    if (*at == ':' && (rest = strptime(at + 1, "%S", &tm)))
        at = rest;
    *ms = 0;
    if (*at == '.')
        for (int64_t scale = 100; isdigit((unsigned char)*++at); scale /= 10)
            *ms += scale * (*at - '0');
    if (*at != ' ' && (rest = strptime(at, "%z", &tm))) {
        *ms -= tm.tm_gmtoff * INT64_C(1000);
        *ms += timegm(&tm) * INT64_C(1000);
        return rest;
    }
    *ms += from_local(&tm) * 1000;
    return at;
}

const char *calendar_parse_yearless(const char *text, int64_t now_ms, int64_t *ms)
{
    time_t latest = now_ms / 1000 + DAY;
    struct tm then = {0};
    struct tm now;
    const char *rest = strptime(text, "%b %d %H:%M:%S", &then);

    if (!rest || !gmtime_r(&latest, &now))
        return NULL;
    then.tm_year = now.tm_year - (then.tm_mon > now.tm_mon ||
                                  (then.tm_mon == now.tm_mon && then.tm_mday > now.tm_mday));
    *ms = from_local(&then) * 1000;
    return rest;
}

struct stamp stamp_of(int64_t ms)
{
    struct stamp stamp;
    time_t seconds = ms / 1000;
    struct tm utc = {0};

    gmtime_r(&seconds, &utc);

    size_t len = strftime(stamp.s, sizeof stamp.s, "%FT%T", &utc);
    snprintf(stamp.s + len, sizeof stamp.s - len, ".%03dZ", (int)(ms % 1000));
    return stamp;
}
