#include "pe/hostfile.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/io.h"
#include "lib/base/text.h"

enum {
    HOSTFILE_BYTES_MAX = 256 << 20
};

/* "HOST SLOTS QUEUE@HOST EXTRA". The last two differ between releases, and nothing needs them. */
static int parse_line(struct allocation *a, char *line, struct error *err)
{
    static const char blanks[] = " \t\r";
    char *rest;
    const char *host = strtok_r(line, blanks, &rest);
    char *count = host ? strtok_r(NULL, blanks, &rest) : NULL;
    uint64_t slots;

    if (!host)
        return 0;
    if (!count)
        return error_set(err, "expected a host name and a number of slots, found one word");
    if (!text_uint(count, UINT_MAX, &slots)) {
        text_make_printable(count, strlen(count));
        return error_set(err, "expected a number of slots after the host name, found \"%.40s\"",
                         count);
    }
    return allocation_add(a, host, (unsigned)slots, err);
}

/* The length of the line at TEXT. A lone CR ends a line too: to take it for a blank would drop
 * every host but the first. */
static size_t line_length(const char *text, const char *end)
{
    const char *p = text;

    while (p < end && *p != '\n' && (*p != '\r' || (p + 1 < end && p[1] == '\n')))
        p++;
    return (size_t)(p - text);
}

static int parse_lines(struct allocation *a, char *text, size_t len, const char *path,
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
        if (parse_line(a, text, err) < 0)
            return error_prefix(err, "%s:%u", path, number);
        text += length + 1;
    }
    if (!allocation_hosts(a))
        return error_set(err, "%s:1: expected a host name and a number of slots, found none", path);
    return 0;
}

struct allocation *hostfile_parse(const char *text, size_t len, const char *path, struct error *err)
{
    struct allocation *a = allocation_create();
    struct buf copy = {0};

    buf_add(&copy, text, len);
    if (parse_lines(a, buf_str(&copy), len, path, err) < 0) {
        allocation_destroy(a);
        a = NULL;
    }
    buf_free(&copy);
    return a;
}

struct allocation *hostfile_read(const char *path, struct error *err)
{
    struct allocation *a = NULL;
    struct buf text = {0};

    if (io_read_file(path, HOSTFILE_BYTES_MAX, &text, err) == 0)
        a = hostfile_parse(buf_str(&text), text.len, path, err);
    buf_free(&text);
    return a;
}
