#include "lib/util/json.h"

#include <string.h>

#include "lib/util/text.h"

json_t *json_text(const char *text)
{
    struct buf clean = {0};

    while (*text) {
        uint32_t code;
        size_t len = text_character(text, strnlen(text, 4), &code);

        if (len)
            buf_add(&clean, text, len);
        else
            buf_add(&clean, "\xef\xbf\xbd", 3);
        text += MAX(len, 1);
    }
    json_t *string = xcheck(json_string(buf_str(&clean)));

    buf_free(&clean);
    return string;
}

void json_put_text(json_t *object, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(object, key, json_text(text));
}

json_t *json_event(const char *name)
{
    return xcheck(json_pack("{s:s}", "event", name));
}

void json_put_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

const char *json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

uint64_t json_get_count(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));

    return count < 0 ? 0 : (uint64_t)count;
}

/* Of the control characters, jansson escapes only those below the space unless it escapes all. */
void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6) | JSON_ENSURE_ASCII);
    putchar('\n');
}
