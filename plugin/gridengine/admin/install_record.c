#include "plugin/gridengine/admin/install_record.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/gridengine/gesite.h"

/* A site's command may be in any encoding, and JSON holds only Unicode. So each byte is stored as
 * the character with that number. */
static json_t *pack_bytes(const char *text)
{
    struct buf utf8 = {0};

    if (!text)
        return json_null();
    for (const unsigned char *p = (const unsigned char *)text; *p; p++) {
        if (*p < 0x80)
            buf_add(&utf8, p, 1);
        else
            buf_printf(&utf8, "%c%c", 0xc0 | *p >> 6, 0x80 | (*p & 0x3f));
    }

    json_t *string = json_string(buf_str(&utf8));
    buf_free(&utf8);
    return string;
}

static const char *unpack_bytes(const json_t *string, struct buf *out)
{
    if (!json_is_string(string))
        return NULL;
    for (const unsigned char *p = (const unsigned char *)json_string_value(string); *p; p++) {
        unsigned char byte = *p;

        if (byte >= 0xc0)
            byte = (unsigned char)(byte << 6 | (*++p & 0x3f));
        buf_add(out, &byte, 1);
    }
    return buf_str(out);
}

static int parse_change(json_t *entry, struct changes *saved, struct error *err)
{
    const char *kind;
    const char *name;
    const char *key;
    json_t *values[2];
    struct buf texts[2] = {0};
    json_error_t problem;

    if (json_unpack_ex(entry, &problem, 0, "{s:s, s:s, s:s, s:o, s:o}", "kind", &kind, "name",
                       &name, "key", &key, "before", &values[0], "after", &values[1]) < 0)
        return error_set(err, "%s", problem.text);
    if (change_kind_named(kind) == CHANGE_KINDS)
        return error_set(err, "unknown kind of change \"%s\"", kind);
    changes_add(saved, change_kind_named(kind), name, key, unpack_bytes(values[0], &texts[0]),
                unpack_bytes(values[1], &texts[1]));
    buf_free(&texts[0]);
    buf_free(&texts[1]);
    return 0;
}

int record_parse(const char *text, struct changes *saved, struct error *err)
{
    json_error_t problem;
    json_t *root = json_loads(text, 0, &problem);
    json_t *list = json_object_get(root, "changes");
    int result = 0;

    if (!root)
        return error_set(err, "line %d: %s", problem.line, problem.text);
    if (json_integer_value(json_object_get(root, "version")) != GESITE_RECORD_VERSION)
        result = error_set(err, "expected version %d; use the release of qtether that wrote it",
                           GESITE_RECORD_VERSION);
    else if (!json_is_array(list))
        result = error_set(err, "expected a list of changes");
    for (size_t i = 0; result == 0 && i < json_array_size(list); i++)
        result = parse_change(json_array_get(list, i), saved, err);
    json_decref(root);
    return result;
}

static json_t *pack_names(const struct strv *names)
{
    json_t *list = json_array();

    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(list, pack_bytes(names->v[i]));
    return list;
}

char *record_format(const struct changes *saved, const struct strv *hooked,
                    const struct strv *others)
{
    json_t *list = json_array();

    for (size_t i = 0; i < saved->count; i++) {
        const struct change *c = &saved->v[i];

        json_array_append_new(
            list, json_pack("{s:s, s:o, s:s, s:o, s:o}", "kind", change_kind_name(c->kind), "name",
                            pack_bytes(c->name), "key", c->key, "before", pack_bytes(c->before),
                            "after", pack_bytes(c->after)));
    }

    json_t *root = json_pack("{s:i, s:o, s:o, s:o}", "version", GESITE_RECORD_VERSION, "hooked_pes",
                             pack_names(hooked), "other_pes", pack_names(others), "changes", list);
    char *json = xcheck(json_dumps(root, JSON_INDENT(2) | JSON_PRESERVE_ORDER));
    char *text = xasprintf("%s\n", json);

    free(json);
    json_decref(root);
    return text;
}
