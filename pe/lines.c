#include "pe/lines.h"

#include <string.h>

#include "lib/util/text.h"

/* The length of the line at TEXT. A lone CR ends a line too: to take it for a blank would drop
 * every host but the first. */
static size_t line_length(const char *text, const char *end)
{
    const char *p = text;

    while (p < end && *p != '\n' && (*p != '\r' || (p + 1 < end && p[1] == '\n')))
        p++;
    return (size_t)(p - text);
}

static int take_each(char *text, size_t len, const char *path, line_taker *take, void *arg,
                     struct error *err)
{
    const char *end = text + len;
    unsigned number = 1;

    text += text_skip_bom(text) - text;
    for (; text < end; number++) {
        size_t length = line_length(text, end);

        if (memchr(text, '\0', length))
            return error_set(err, "%s:%u: expected text, found a NUL byte", path, number);
        text[length] = '\0';
        if (take(arg, text, err) < 0)
            return error_prefix(err, "%s:%u", path, number);
        text += length + 1;
    }
    return 0;
}

int lines_take(const char *text, size_t len, const char *path, line_taker *take, void *arg,
               struct error *err)
{
    struct buf copy = {0};

    buf_add(&copy, text, len);

    int result = take_each(buf_str(&copy), len, path, take, arg, err);
    buf_free(&copy);
    return result;
}
