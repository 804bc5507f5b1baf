#include "plugin/gridengine/gevalue.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"

bool gevalue_is_none(const char *value)
{
    return !value || !*value || !strcasecmp(value, "none");
}

bool gevalue_is_true(const char *value)
{
    return value && (!strcasecmp(value, "true") || !strcmp(value, "1"));
}

void gevalue_list(const char *value, struct strv *members)
{
    if (!gevalue_is_none(value))
        strv_split(members, value, SEPARATORS);
}

bool gevalue_list_has(const char *value, const char *member)
{
    struct strv members = {0};

    gevalue_list(value, &members);

    bool found = strv_has(&members, member);
    strv_free(&members);
    return found;
}

/* HOURS:MINUTES:SECONDS, of which each may be empty. */
static bool parse_time(const char *text, double *value)
{
    *value = 0;
    for (int field = 0; field < 3; field++) {
        char *end;

        *value = *value * 60 + strtod(text, &end);
        if (*end != (field < 2 ? ':' : '\0'))
            return false;
        text = end + 1;
    }
    return true;
}

/* Capital units count in 1024s and small ones in 1000s. A leading 0 means octal or hexadecimal. */
static bool parse_size(const char *text, double *value)
{
    static const char units[] = "kKmMgGtT";
    char *end;

    if (*text == '0' && !strchr(text, '.'))
        *value = (double)strtoull(text, &end, 0);
    else
        *value = strtod(text, &end);
    if (end == text)
        return false;
    if (!*end)
        return true;

    const char *unit = strchr(units, *end);
    if (!unit || end[1])
        return false;
    for (long power = (unit - units) / 2; power >= 0; power--)
        *value *= (unit - units) % 2 ? 1024 : 1000;
    return true;
}

bool gevalue_number(const char *text, double *value)
{
    if (!strcasecmp(text, "infinity")) {
        *value = HUGE_VAL;
        return true;
    }
    return (strchr(text, ':') ? parse_time(text, value) : parse_size(text, value)) &&
           isfinite(*value) && *value >= 0;
}

static void add_trimmed(struct strv *to, const char *start, const char *end)
{
    while (start < end && strchr(SEPARATORS, *start))
        start++;
    while (end > start && strchr(SEPARATORS, end[-1]))
        end--;
    strv_addf(to, "%.*s", (int)(end - start), start);
}

bool geoverrides_parse(struct geoverrides *o, const char *value)
{
    const char *p = strchrnul(value, '[');

    strv_add(&o->where, "");
    add_trimmed(&o->values, value, p);
    while (*p == '[') {
        const char *equals = strchr(p, '=');
        const char *end = strchr(p, ']');

        if (!equals || !end || equals > end)
            return false;
        add_trimmed(&o->where, p + 1, equals);
        add_trimmed(&o->values, equals + 1, end);
        p = end + 1 + strspn(end + 1, SEPARATORS);
    }
    return !*p;
}

const char *geoverrides_for(const struct geoverrides *o, const char *host,
                            bool (*in_group)(const void *arg, const char *group, const char *host),
                            const void *arg)
{
    size_t chosen = 0;
    size_t groups = 0;

    for (size_t i = 1; i < o->where.count; i++) {
        if (!strcasecmp(o->where.v[i], host))
            return o->values.v[i];
        if (o->where.v[i][0] == '@' && in_group(arg, o->where.v[i], host)) {
            chosen = i;
            groups++;
        }
    }
    return o->values.v[groups == 1 ? chosen : 0];
}

void geoverrides_free(struct geoverrides *o)
{
    strv_free(&o->where);
    strv_free(&o->values);
}
