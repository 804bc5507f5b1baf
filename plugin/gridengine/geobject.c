#include "plugin/gridengine/geobject.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r"

/* Appends one logical line to LINE, without blanks at its ends, and returns what follows it. */
static const char *join_lines(const char *text, struct buf *line)
{
    for (bool continued = true; continued && *text;) {
        const char *start = text + strspn(text, BLANKS);
        size_t len = strcspn(start, "\n");

        text = start + len + (start[len] == '\n');
        while (len && strchr(BLANKS, start[len - 1]))
            len--;
        continued = len && start[len - 1] == '\\';
        len -= continued;
        while (len && strchr(BLANKS, start[len - 1]))
            len--;
        /* qconf breaks a line after a comma, or in place of a space. */
        if (len && line->len && line->data[line->len - 1] != ',')
            buf_add(line, " ", 1);
        buf_add(line, start, len);
    }
    return text;
}

const char *geobject_parse(struct geobject *o, const char *text)
{
    struct buf line = {0};

    for (; *text; line.len = 0) {
        text = join_lines(text, &line);

        char *key = buf_str(&line);
        if (!*key && o->keys.count)
            break;
        if (!*key || *key == '#')
            continue;

        char *value = key + strcspn(key, BLANKS);
        if (*value)
            *value++ = '\0';
        strv_add(&o->keys, key);
        strv_add(&o->values, value + strspn(value, BLANKS));
    }
    buf_free(&line);
    return text;
}

static size_t find(const struct geobject *o, const char *key)
{
    size_t i = 0;

    while (i < o->keys.count && strcmp(o->keys.v[i], key) != 0)
        i++;
    return i;
}

const char *geobject_get_or(const struct geobject *o, const char *key, const char *otherwise)
{
    size_t i = find(o, key);

    return i < o->keys.count ? o->values.v[i] : otherwise;
}

const char *geobject_get(const struct geobject *o, const char *key)
{
    return geobject_get_or(o, key, NULL);
}

void geobject_set(struct geobject *o, const char *key, const char *value)
{
    size_t i = find(o, key);

    if (i == o->keys.count) {
        if (value) {
            strv_add(&o->keys, key);
            strv_add(&o->values, value);
        }
    } else if (value) {
        char *copy = xstrdup(value);

        free(o->values.v[i]);
        o->values.v[i] = copy;
    } else {
        strv_remove(&o->keys, i);
        strv_remove(&o->values, i);
    }
}

void geobject_write(const struct geobject *o, struct buf *out)
{
    for (size_t i = 0; i < o->keys.count; i++)
        buf_printf(out, "%s %s\n", o->keys.v[i], o->values.v[i]);
}

void geobject_free(struct geobject *o)
{
    strv_free(&o->keys);
    strv_free(&o->values);
}
