#include "node/common/announce.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/text.h"
#include "lib/wire/proto.h"

void announce_key(const struct fingerprint *key)
{
    dprintf(STDOUT_FILENO, ANNOUNCEMENT_MARK "%d key %s\n", QT_PROTOCOL, key->hex);
}

static enum announcement_kind parse_words(char *rest, struct announcement *a)
{
    uint64_t protocol;

    if (!text_uint(strsep(&rest, " "), UINT32_MAX, &protocol))
        return ANNOUNCED_NOTHING;
    if (protocol != QT_PROTOCOL) {
        report_init(&a->report, CAUSE_VERSION_MISMATCH, "",
                    "qtether there speaks protocol %u, and this job speaks %d", (unsigned)protocol,
                    QT_PROTOCOL);
        return ANNOUNCED_FAILURE;
    }

    const char *kind = strsep(&rest, " ");
    const char *word = strsep(&rest, " ");
    if (word && !strcmp(kind, "key"))
        return fingerprint_parse(&a->key, word) ? ANNOUNCED_KEY : ANNOUNCED_NOTHING;
    if (!word || !rest)
        return ANNOUNCED_NOTHING;
    report_init(&a->report, cause_from_name(word), "", "%s", rest);
    return !strcmp(kind, "trouble")  ? ANNOUNCED_TROUBLE
           : !strcmp(kind, "failed") ? ANNOUNCED_FAILURE
                                     : ANNOUNCED_NOTHING;
}

enum announcement_kind announcement_parse(const char *line, struct announcement *a)
{
    const char *mark = strstr(line, ANNOUNCEMENT_MARK);

    if (!mark)
        return ANNOUNCED_NOTHING;

    char *copy = xstrdup(mark + strlen(ANNOUNCEMENT_MARK));
    enum announcement_kind kind = parse_words(copy, a);
    free(copy);
    return kind;
}
