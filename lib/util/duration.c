#include "lib/util/duration.h"

#include <ctype.h>
#include <string.h>

static const double ms_max = 0x1p52;

/* Moves *TEXT past digits and any fraction. Without digits, the number is 0. */
static double scan_number(const char **text)
{
    double value = 0;
    double scale = 1;

    for (; isdigit((unsigned char)**text); ++*text)
        value = value * 10 + (**text - '0');
    if (**text == '.')
        for (++*text; isdigit((unsigned char)**text); ++*text)
            value += (scale /= 10) * (**text - '0');
    return value;
}

/* These two return milliseconds, or -1. */
static double parse_clock(const char *text)
{
    double seconds = 0;

    for (int field = 0; field < 3; field++, text++) {
        seconds = seconds * 60 + scan_number(&text);
        if (*text != (field < 2 ? ':' : '\0'))
            return -1;
    }
    return seconds * 1000;
}

static double parse_with_unit(const char *text)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    const char *unit = text;
    double count = scan_number(&unit);

    if (unit == text)
        return -1;
    unit += *unit == ' ' && unit[1];
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (!strcmp(unit, units[i].name))
            return count * units[i].ms;
    return -1;
}

bool duration_parse(const char *text, uint64_t *ms)
{
    double value = strchr(text, ':') ? parse_clock(text) : parse_with_unit(text);

    if (!strpbrk(text, "0123456789") || value < 0 || value > ms_max)
        return false;
    *ms = value > 0 && value < 1 ? 1 : (uint64_t)(value + 0.5);
    return true;
}

int duration_option(const char *option, const char *text, uint64_t *ms, struct error *err)
{
    if (duration_parse(text, ms))
        return 0;
    return error_set(err, "%s takes a time such as 30 (seconds), 90s, 2h or 1:30:00, not '%s'",
                     option, text);
}
