#include "lib/util/units.h"

#include <ctype.h>
#include <string.h>

#include "lib/util/mem.h"

static const double ms_max = 0x1p52;
static const double bytes_max = 0x1p60;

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

bool size_parse(const char *text, uint64_t *bytes)
{
    static const char units[] = "kKmMgGtT";
    const char *end = text;
    double value = scan_number(&end);
    const char *unit = *end ? strchr(units, *end) : NULL;

    if (!strpbrk(text, "0123456789") || end[unit != NULL])
        return false;
    for (long power = unit ? (unit - units) / 2 : -1; power >= 0; power--)
        value *= isupper((unsigned char)*unit) ? 1024 : 1000;
    if (value > bytes_max)
        return false;
    *bytes = (uint64_t)(value + 0.5);
    return true;
}
