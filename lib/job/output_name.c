#include "lib/job/output_name.h"

#include <inttypes.h>
#include <string.h>

/* AT follows a '%'. Returns the letter's place. */
static const char *skip_width(const char *at, int *width)
{
    *width = 0;
    at += at[0] == '0' && at[1] >= '1' && at[1] <= '9';
    if (*at >= '1' && *at <= '9')
        *width = *at++ - '0';
    return at;
}

int output_name_check(const char *pattern, char letter, struct error *err)
{
    int width;

    if (!*pattern)
        return error_set(err, "the file name is empty");
    for (const char *at = pattern; (at = strchr(at, '%')); at++) {
        at = skip_width(at + 1, &width);
        if (!*at || (*at != letter && (width || !strchr("hj%", *at))))
            return error_set(err, "'%s': only %%%c, %%4%c, %%h, %%j and %%%% are known", pattern,
                             letter, letter);
    }
    return 0;
}

bool output_name_has(const char *pattern, char letter)
{
    int width;

    for (const char *at = pattern; (at = strchr(at, '%')); at++) {
        at = skip_width(at + 1, &width);
        if (*at == letter)
            return true;
    }
    return false;
}

void output_name_expand(const char *pattern, const struct output_name_values *values,
                        struct buf *out)
{
    int width;

    for (const char *at = pattern; *at; at++) {
        if (*at != '%') {
            buf_add(out, at, 1);
            continue;
        }
        at = skip_width(at + 1, &width);
        if (strchr("hj%", *at))
            buf_printf(out, "%s", *at == 'h' ? values->host : *at == 'j' ? values->job : "%");
        else
            buf_printf(out, "%0*" PRIu64, width, values->number);
    }
}
