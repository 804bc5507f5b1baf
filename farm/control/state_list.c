#include "farm/control/state_list.h"

#include <string.h>

#include "farm/controller/journal.h"
#include "lib/util/text.h"

enum {
    ROWS_A_REPLY = 4096
};

struct task_tally {
    uint64_t counts[LISTED_ABSENT];
    json_t *rows; /* or NULL */
};

const char *listed_state_name(unsigned state)
{
    static const char *const names[] = {"running", "waiting", "blocked", "unfinished"};

    return state < OUTCOMES ? outcome_name(state) : names[state - OUTCOMES];
}

int state_list_resolve(const struct task_view *v, const json_t *words, struct buf *ids,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i)) ?: "";
        uint64_t id;
        bool is_id = text_uint(word, UINT64_MAX, &id);

        if (!is_id)
            id = *word ? v->find(v->arg, word) : 0;
        if (!id || id > v->last_id || v->row(v->arg, id).state == LISTED_ABSENT)
            return error_set(err, "no task has the %s '%.300s'", is_id ? "id" : "name", word);
        buf_add(ids, &id, sizeof id);
    }
    return 0;
}

static void take_task(const struct task_view *v, uint64_t id, struct task_tally *t)
{
    struct task_row row = v->row(v->arg, id);

    if (row.state == LISTED_ABSENT)
        return;
    t->counts[row.state]++;
    if (!t->rows)
        return;

    json_t *object = xcheck(json_object());
    json_put_count(object, "id", id);
    json_put_text(object, "name", row.name);
    json_put_text(object, "state", listed_state_name(row.state));
    json_put_text(object, "host", row.host);
    json_array_append_new(t->rows, object);
}

json_t *state_list_reply(const struct task_view *v, const json_t *request, struct error *err)
{
    struct task_tally t = {0};
    struct buf given = {0};

    if (state_list_resolve(v, json_object_get(request, "tasks"), &given, err) < 0) {
        buf_free(&given);
        return NULL;
    }

    json_t *counts = xcheck(json_object());
    json_t *reply = xcheck(json_pack("{s:o}", "counts", counts));
    uint64_t id = given.len ? v->last_id : json_get_count(request, "from");

    if (!json_is_true(json_object_get(request, "summary")))
        json_object_set_new(reply, "tasks", t.rows = xcheck(json_array()));
    for (size_t i = 0; i < given.len / sizeof id; i++)
        take_task(v, ((const uint64_t *)(void *)given.data)[i], &t);
    while (id < v->last_id && json_array_size(t.rows) < ROWS_A_REPLY)
        take_task(v, ++id, &t);
    if (id < v->last_id)
        json_put_count(reply, "next", id);
    for (unsigned state = 0; state < LISTED_ABSENT; state++)
        if (t.counts[state])
            json_put_count(counts, listed_state_name(state), t.counts[state]);
    buf_free(&given);
    return reply;
}
