/* Dates and times of day, as logs and people write them. */
#pragma once

#include <stdint.h>

/* Reads 2026-03-02, perhaps with T09:15:00.123 or " 09:15" after it, and then perhaps Z or an
 * offset. Without either it is local time. Sets MS since 1970 and returns the rest of TEXT, or
 * NULL. */
const char *calendar_parse(const char *text, int64_t *ms);

/* The same for syslog's "Mar  2 09:15:00", in the latest year that does not put it after NOW_MS by
 * more than a day. */
const char *calendar_parse_yearless(const char *text, int64_t now_ms, int64_t *ms);

/* As 2026-03-02T09:15:00.000Z. */
struct stamp {
    char s[40];
};

struct stamp stamp_of(int64_t ms);
