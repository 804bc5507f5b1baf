#include "farm/control/journal_states.h"

#include <string.h>
#include <sys/stat.h>

#include "farm/controller/journal.h"

struct journaled_task {
    uint32_t name_at; /* in NAMES, which begins with an empty one */
    unsigned char state;
    bool was_added;
};

static struct journaled_task *task_at(const struct journal_states *s, uint64_t id)
{
    return (struct journaled_task *)(void *)s->tasks.data + id;
}

/* NULL for an id that no farm can have given. */
static struct journaled_task *mention(struct journal_states *s, uint64_t id, const char *name)
{
    static const struct journaled_task absent = {.state = LISTED_ABSENT};

    if (!id || id > s->most_ids)
        return NULL;
    while (s->tasks.len / sizeof absent <= id)
        buf_add(&s->tasks, &absent, sizeof absent);
    s->view.last_id = MAX(s->view.last_id, id);

    struct journaled_task *t = task_at(s, id);
    if (t->state == LISTED_ABSENT)
        t->state = LISTED_UNFINISHED;
    if (*name && s->names.len < UINT32_MAX && strcmp(s->names.data + t->name_at, name) != 0) {
        t->name_at = (uint32_t)s->names.len;
        buf_add_word(&s->names, name);
    }
    if (*name)
        json_put_count(s->ids_by_name, name, id);
    return t;
}

/* As --resume does. */
static void take_start(struct journal_states *s)
{
    s->has_ended = false;
    for (uint64_t id = 1; id <= s->view.last_id; id++) {
        struct journaled_task *t = task_at(s, id);

        if (t->state != LISTED_ABSENT && t->state != OUTCOME_SUCCEEDED &&
            !(t->was_added && t->state == OUTCOME_CANCELLED))
            t->state = LISTED_UNFINISHED;
    }
}

static void take_input(struct journal_states *s, uint64_t count)
{
    for (uint64_t id = 1; id <= count && mention(s, id, ""); id++)
        continue;
    for (uint64_t id = count + 1; id <= s->view.last_id; id++)
        if (!task_at(s, id)->was_added)
            task_at(s, id)->state = LISTED_ABSENT;
}

/* What a farm that succeeded has not run was taken out of its file. */
static void take_end(struct journal_states *s, int status)
{
    s->has_ended = true;
    s->status = status;
    for (uint64_t id = 1; !status && id <= s->view.last_id; id++)
        if (task_at(s, id)->state == LISTED_UNFINISHED && !task_at(s, id)->was_added)
            task_at(s, id)->state = LISTED_ABSENT;
}

static void visit(void *arg, const char *event, const json_t *record)
{
    struct journal_states *s = arg;
    uint64_t id = json_get_count(record, "id");
    const char *name = json_get_text(json_object_get(record, "task") ?: record, "name");
    bool is_last = !strcmp(event, "task") && !json_is_true(json_object_get(record, "again"));
    struct journaled_task *t;

    if (!strcmp(event, "task") || !strcmp(event, "running")) {
        if ((t = mention(s, id, name)))
            t->state = (unsigned char)(is_last ? (unsigned)journal_get_outcome(record)
                                               : (unsigned)LISTED_UNFINISHED);
    } else if (!strcmp(event, "added")) {
        if ((t = mention(s, id, name)))
            t->was_added = true;
    } else if (!strcmp(event, "listed")) {
        for (size_t i = 0; i < json_array_size(json_object_get(record, "hashes")); i++)
            mention(s, id + i, "");
    } else if (!strcmp(event, "due")) {
        const json_t *ids = json_object_get(record, "ids");

        for (size_t i = 0; i < json_array_size(ids); i++)
            if ((t = mention(s, (uint64_t)json_integer_value(json_array_get(ids, i)), "")))
                t->state = LISTED_UNFINISHED;
    } else if (!strcmp(event, "input") && !json_is_true(json_object_get(record, "renumbered"))) {
        take_input(s, json_get_count(record, "tasks"));
    } else if (!strcmp(event, "start")) {
        take_start(s);
    } else if (!strcmp(event, "end")) {
        take_end(s, (int)MIN(json_get_count(record, "status"), 255));
    }
}

static struct task_row row_of(const void *arg, uint64_t id)
{
    const struct journal_states *s = arg;

    return (struct task_row){task_at(s, id)->state, s->names.data + task_at(s, id)->name_at, NULL};
}

static uint64_t find(const void *arg, const char *name)
{
    return json_get_count(((const struct journal_states *)arg)->ids_by_name, name);
}

int journal_states_read(struct journal_states *s, FILE *file, struct error *err)
{
    *s = (struct journal_states){.view = {row_of, find, s, 0},
                                 .most_ids = journal_most_ids(file),
                                 .ids_by_name = xcheck(json_object())};
    buf_add_word(&s->names, "");
    rewind(file);
    return journal_read(file, visit, s, &(struct journal_damage){0}, err);
}

void journal_states_free(struct journal_states *s)
{
    buf_free(&s->tasks);
    buf_free(&s->names);
    json_decref(s->ids_by_name);
}
