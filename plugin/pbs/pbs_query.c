#include "plugin/pbs/pbs_query.h"

#include <stdlib.h>
#include <string.h>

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

json_t *pbs_ask_json(const char *const *words, const char *key, uint64_t deadline,
                     struct error *err)
{
    struct buf out = {0};
    json_t *answer = NULL;

    if (pbs_ask(words, deadline, &out, err) == 0 && !(answer = pbs_json_member(&out, key)))
        error_set(err, "%s printed no list of %s in JSON", words[0], key);
    buf_free(&out);
    return answer;
}

int pbs_hook_marked(uint64_t deadline, bool *marked, struct error *err)
{
    *marked = pbs_qmgr("list resource " PBS_HOOK_MARK, deadline, NULL, err) == 0;
    return *marked || strstr(err->text, "Unknown resource") ? 0 : -1;
}
