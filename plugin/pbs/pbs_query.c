#include "plugin/pbs/pbs_query.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/json.h"
#include "lib/util/text.h"
#include "plugin/pbs/pbs_flavour.h"

void pbs_command(const char *const *words, struct strv *argv)
{
    char *program = pbs_program(words[0]);

    strv_add(argv, program);
    strv_add_all(argv, (char *const *)words + 1);
    free(program);
}

int pbs_ask(const char *const *words, uint64_t deadline, struct buf *out, struct error *err)
{
    struct strv argv = {0};

    pbs_command(words, &argv);

    int result = ask(argv.v, NULL, deadline, out, err);
    strv_free(&argv);
    return result;
}

int pbs_qmgr(const char *request, uint64_t deadline, struct buf *out, struct error *err)
{
    return pbs_ask((const char *[]){"qmgr", "-c", request, NULL}, deadline, out, err);
}

json_t *pbs_json_member(const struct buf *text, const char *key)
{
    json_t *all = text->len ? json_loadb(text->data, text->len, 0, NULL) : NULL;
    json_t *member = json_object_get(all, key);

    member = json_is_object(member) ? json_incref(member) : NULL;
    json_decref(all);
    return member;
}

/* NAME.PART stands inside NAME, as it would in JSON. What is listed twice has no value, since one
 * of the two is a line in a user's text. */
static void put_listed(json_t *object, char *name, const char *value)
{
    char *part = strchr(name, '.');

    if (part) {
        *part++ = '\0';
        if (!json_is_object(json_object_get(object, name)))
            json_object_set_new(object, name, json_object());
        object = json_object_get(object, name);
    }
    if (json_object_get(object, part ? part : name))
        json_object_set_new(object, part ? part : name, json_null());
    else
        json_put_text(object, part ? part : name, value);
}

json_t *pbs_listed_objects(struct buf *text)
{
    json_t *all = xcheck(json_object());
    json_t *object = NULL;

    for (char *line; (line = text_take_line(text));) {
        char *value = strstr(line, " = ");
        const char *last_word = strrchr(line, ' ');

        if (*line == ' ' && value && object) {
            *value = '\0';
            put_listed(object, line + strspn(line, " "), value + strlen(" = "));
        } else if (*line && !isspace((unsigned char)*line)) {
            const char *name = last_word ? last_word + 1 : line;

            object = json_incref(json_object_get(all, name)) ?: xcheck(json_object());
            if (json_object_set_new(all, name, object) < 0)
                object = NULL;
        }
    }
    return all;
}

json_t *pbs_ask_objects(const char *command, const char *name, const char *key, uint64_t deadline,
                        struct error *err)
{
    bool prints_json = pbs_flavour_of_commands()->prints_json;
    struct strv words = {0};
    struct buf out = {0};
    json_t *answer = NULL;

    strv_split(&words, command, " ");
    strv_split(&words, prints_json ? "-F json" : "", " ");
    if (name)
        strv_add(&words, name);
    if (pbs_ask((const char *const *)words.v, deadline, &out, err) == 0 &&
        !(answer = prints_json ? pbs_json_member(&out, key) : pbs_listed_objects(&out)))
        error_set(err, "%s printed no list of %s in JSON", words.v[0], key);
    buf_free(&out);
    strv_free(&words);
    return answer;
}

const char *pbs_node_comment(const json_t *node)
{
    return json_get_text(node, json_object_get(node, "note") ? "note" : "comment");
}

int pbs_hook_marked(uint64_t deadline, bool *marked, struct error *err)
{
    *marked = pbs_qmgr("list resource " PBS_HOOK_MARK, deadline, NULL, err) == 0;
    return *marked || strstr(err->text, "Unknown resource") ? 0 : -1;
}
