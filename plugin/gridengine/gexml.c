#include "plugin/gridengine/gexml.h"

#include <string.h>

#include "lib/util/text.h"

static const struct {
    const char *name;
    char character;
} entities[] = {{"&lt;", '<'}, {"&gt;", '>'}, {"&amp;", '&'}, {"&apos;", '\''}, {"&quot;", '"'}};

static const char *take_character(const char *at, struct buf *text)
{
    for (size_t i = 0; i < COUNT_OF(entities); i++) {
        if (text_starts_with(at, entities[i].name)) {
            buf_add(text, &entities[i].character, 1);
            return at + strlen(entities[i].name);
        }
    }
    buf_add(text, at, 1);
    return at + 1;
}

bool gexml_next(const char **rest, const char *start, struct buf *text)
{
    const char *at = strstr(*rest, start);

    if (!at)
        return false;
    *rest = at += strlen(start);
    if (text)
        buf_drop(text, text->len);
    while (text && *at && *at != '<' && *at != '"')
        at = take_character(at, text);
    return true;
}
