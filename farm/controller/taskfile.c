#include "farm/controller/taskfile.h"

#include <inttypes.h>
#include <string.h>

#include "farm/controller/shellline.h"
#include "lib/util/text.h"
#include "lib/wire/farm.h"

static int check_bytes(const struct taskfile *f, size_t len, struct error *err)
{
    const unsigned char *b = (const unsigned char *)f->raw.data;
    const unsigned char *nul = memchr(b, 0, len);
    bool marked = len >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (b[0] == 0xfe && b[1] == 0xff));
    bool alternating = len >= 4 && ((!b[0] && b[1] && !b[2]) || (b[0] && !b[1] && b[2] && !b[3]));
    uint64_t line = f->line + 1;

    if (!f->line && (marked || alternating))
        return error_set(err, "1: the file is in UTF-16 or UTF-32; save it as UTF-8, or convert it "
                              "with iconv -t UTF-8");
    if (nul)
        return error_set(err,
                         "%" PRIu64 ": byte %zu of the line is a NUL, which no command can hold; "
                         "is the file binary, or from find -print0?",
                         line, (size_t)(nul - b) + 1);
    if (len > QT_COMMAND_MAX)
        return error_set(err, "%" PRIu64 ": the line has over %d bytes, more than a kernel can run",
                         line, QT_COMMAND_MAX);
    return 0;
}

/* Sets *LEN to the length of the first line, if all of it has come. */
static bool find_line(struct taskfile *f, size_t *len)
{
    const char *end = memchr(f->raw.data + f->searched, '\n', f->raw.len - f->searched);

    f->has_lf |= end != NULL;
    f->searched = f->raw.len;
    if (!f->has_lf && f->at_end)
        end = memchr(f->raw.data, '\r', f->raw.len);
    *len = end ? (size_t)(end - f->raw.data) : f->raw.len;
    return end || f->at_end;
}

static char *take_line(struct taskfile *f, size_t len)
{
    if (len == f->raw.len)
        buf_add(&f->raw, "\n", 1);

    char *line = f->raw.data;
    buf_drop(&f->raw, len + 1);
    f->searched = f->has_lf ? 0 : f->raw.len;
    f->line++;
    while (len && line[len - 1] == '\r')
        len--;
    line[len] = '\0';
    line += text_skip_bom(line) - line;
    return line + strspn(line, " \t\f\v\r");
}

/* To pass over it as a comment would run other commands than it means, or none. */
static bool is_disbatch_directive(const char *line)
{
    static const char mark[] = "#DISBATCH";
    static const char *const verbs[] = {"PREFIX", "SUFFIX", "REPEAT", "BARRIER", "PERENGINE"};

    if (strncasecmp(line, mark, sizeof mark - 1) != 0)
        return false;
    line += sizeof mark - 1;
    line += strspn(line, " \t");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (!strncasecmp(line, verbs[i], strlen(verbs[i])))
            return true;
    return false;
}

static int check_line(const struct taskfile *f, const char *line, struct error *err)
{
    const char *fault = !f->foreign || *line == '#' ? shellline_fault(line) : NULL;

    if (!fault && *line == '#' && is_disbatch_directive(line))
        fault = "the farm has no #DISBATCH directives; write each command out in full, and run a "
                "farm for each part between barriers";
    return fault ? error_set(err, "%" PRIu64 ": %s", f->line, fault) : 0;
}

int taskfile_next(struct taskfile *f, const char **command, struct error *err)
{
    size_t len;

    while (f->raw.len) {
        bool whole = find_line(f, &len);

        if ((whole || len > QT_COMMAND_MAX) && check_bytes(f, len, err) < 0)
            return -1;
        if (!whole)
            return 0;
        *command = take_line(f, len);
        if (check_line(f, *command, err) < 0)
            return -1;
        if (!**command || **command == '#')
            continue;
        len = strlen(*command);
        f->hash = text_hash_more(TEXT_HASH_START, *command, len);
        f->digest = text_hash_more(f->count++ ? f->digest : TEXT_HASH_START, *command, len + 1);
        return 1;
    }
    return 0;
}
