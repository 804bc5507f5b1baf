#include "plugin/gridengine/hostfile.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"
#include "pe/lines.h"

/* "HOST SLOTS QUEUE@HOST EXTRA". The last two differ between releases, and nothing needs them. */
static int parse_line(void *a, char *line, struct error *err)
{
    char *rest;
    const char *host = strtok_r(line, LINE_BLANKS, &rest);
    char *count = host ? strtok_r(NULL, LINE_BLANKS, &rest) : NULL;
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

struct allocation *hostfile_parse(const char *text, size_t len, const char *path, struct error *err)
{
    struct allocation *a = allocation_create();

    if (lines_take(text, len, path, parse_line, a, err) == 0) {
        if (allocation_hosts(a))
            return a;
        error_set(err, "%s:1: expected a host name and a number of slots, found none", path);
    }
    allocation_destroy(a);
    return NULL;
}

struct allocation *hostfile_read(const char *path, struct error *err)
{
    struct allocation *a = NULL;
    struct buf text = {0};

    if (io_read_file(path, LINES_BYTES_MAX, &text, err) == 0)
        a = hostfile_parse(buf_str(&text), text.len, path, err);
    buf_free(&text);
    return a;
}

/* The first name is the one that Grid Engine uses. */
static int parse_aliases(void *a, char *line, struct error *err)
{
    struct strv names = {0};

    line[strcspn(line, "#")] = '\0';
    strv_split(&names, line, LINE_BLANKS ",;");

    int host = names.count ? allocation_find_own_name(a, names.v[0]) : HOST_NOT_GRANTED;
    for (size_t i = 1; host >= 0 && i < names.count; i++)
        allocation_add_alias(a, (unsigned)host, names.v[i]);
    strv_free(&names);
    (void)err;
    return 0;
}

void hostfile_read_aliases(struct allocation *a, const char *path)
{
    struct buf text = {0};
    struct error ignored;

    if (io_read_file(path, LINES_BYTES_MAX, &text, &ignored) == 0)
        lines_take(buf_str(&text), text.len, path, parse_aliases, a, &ignored);
    buf_free(&text);
}
