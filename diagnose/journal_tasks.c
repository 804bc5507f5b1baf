#include "diagnose/journal_tasks.h"

#include <stdlib.h>
#include <string.h>

#include "farm/controller/journal.h"

enum {
    PAGE_TASKS = 32
};

struct task_page {
    uint64_t first_id;
    struct journal_task tasks[PAGE_TASKS];
};

/* What journal_tasks_finish() gathers. */
struct task_lists {
    uint64_t outcomes[OUTCOMES + 1], added_count;
    json_t *skipped, *causes, *cancelled, *added;
    struct hashmap cause_by_id;
};

struct journal_task *journal_tasks_find(const struct journal_tasks *t, uint64_t id)
{
    struct task_page *page = hashmap_get(&t->pages, HASH_KEY(id / PAGE_TASKS));

    return page && page->tasks[id % PAGE_TASKS].run ? &page->tasks[id % PAGE_TASKS] : NULL;
}

static struct journal_task *enter(struct journal_tasks *t, uint64_t id, unsigned run)
{
    struct task_page *page = hashmap_get(&t->pages, HASH_KEY(id / PAGE_TASKS));

    if (!page) {
        page = xcalloc(1, sizeof *page);
        page->first_id = id - id % PAGE_TASKS;
        hashmap_put(&t->pages, HASH_KEY(id / PAGE_TASKS), page);
    }

    struct journal_task *task = &page->tasks[id % PAGE_TASKS];
    if (!task->run)
        task->outcome = OUTCOMES;
    if (task->run != run) {
        task->added_ms = task->retried_ms = 0;
        task->ended = task->visited = false;
    }
    task->run = run;
    return task;
}

const char *journal_tasks_text(const struct journal_tasks *t, uint32_t at)
{
    return at ? t->texts.data + at - 1 : "";
}

static uint32_t keep_text(struct journal_tasks *t, const char *text)
{
    size_t at = t->texts.len + 1;

    if (!*text || at > UINT32_MAX)
        return 0;
    buf_add_word(&t->texts, text);
    return (uint32_t)at;
}

static void keep_name(struct journal_tasks *t, struct journal_task *task, const char *name)
{
    if (strcmp(journal_tasks_text(t, task->name), name) != 0)
        task->name = keep_text(t, name);
}

static uint32_t keep_host(struct journal_tasks *t, const char *host)
{
    t->hosts = t->hosts ? t->hosts : xcheck(json_object());
    if (!json_object_get(t->hosts, host))
        json_put_count(t->hosts, host, keep_text(t, host));
    return (uint32_t)json_get_count(t->hosts, host);
}

/* The last attempt decides, except that none of the same run undoes a success. */
void journal_tasks_take(struct journal_tasks *t, const struct journal_attempt *a)
{
    struct journal_task *task = enter(t, a->id, a->run);
    uint64_t ms = a->to_ms - a->from_ms;

    if (task->ended && task->outcome == OUTCOME_SUCCEEDED)
        return;
    keep_name(t, task, a->name);
    if (a->again) {
        task->retried_ms = (uint32_t)MIN(task->retried_ms + ms, UINT32_MAX);
        return;
    }
    task->released_by = json_get_count(a->record, "released_by");
    task->ended_ms = a->to_ms;
    task->run_ms = (uint32_t)MIN(ms, UINT32_MAX);
    task->host = keep_host(t, a->host);
    task->outcome = (uint8_t)a->outcome;
    task->ended = true;
}

void journal_tasks_take_added(struct journal_tasks *t, const json_t *record, unsigned run,
                              uint64_t ms)
{
    struct journal_task *task = enter(t, json_get_count(record, "id"), run);

    keep_name(t, task, json_get_text(json_object_get(record, "task"), "name"));
    task->added = true;
    task->added_ms = ms;
}

json_t *journal_tasks_json(const struct journal_tasks *t, uint64_t id)
{
    const struct journal_task *task = journal_tasks_find(t, id);
    json_t *json = xcheck(json_object());

    json_put_count(json, "id", id);
    json_put_text(json, "name", task ? journal_tasks_text(t, task->name) : NULL);
    return json;
}

/* Returns the new entry, or NULL if LIST is full. */
static json_t *list_task(const struct journal_tasks *t, json_t *list, uint64_t id)
{
    const struct journal_task *task = journal_tasks_find(t, id);

    if (json_array_size(list) >= JOURNAL_TASKS_LISTED)
        return NULL;

    json_t *json = journal_tasks_json(t, id);
    if (task && task->outcome != OUTCOMES)
        json_put_text(json, "outcome", outcome_name(task->outcome));
    json_array_append_new(list, json);
    return json;
}

static bool is_skipped(const struct journal_task *task)
{
    return task && task->outcome == OUTCOME_SKIPPED && task->released_by;
}

/* The first task above ID that was not skipped itself. Each task on the way remembers it, so that a
 * long chain is followed once, and a circle in a damaged journal ends. */
static uint64_t first_cause(const struct journal_tasks *t, uint64_t id)
{
    uint64_t cause = id;
    struct journal_task *task;

    for (; is_skipped(task = journal_tasks_find(t, cause)) && !task->cause;
         cause = task->released_by)
        task->cause = cause;
    cause = is_skipped(task) ? task->cause : cause;
    for (; is_skipped(task = journal_tasks_find(t, id)) && task->cause != cause;
         id = task->released_by)
        task->cause = cause;
    return cause;
}

static void list_skipped(const struct journal_tasks *t, struct task_lists *l, uint64_t id)
{
    uint64_t cause_id = first_cause(t, id);
    json_t *cause = hashmap_get(&l->cause_by_id, HASH_KEY(cause_id));
    json_t *json = list_task(t, l->skipped, id);

    if (!cause && (cause = list_task(t, l->causes, cause_id)))
        hashmap_put(&l->cause_by_id, HASH_KEY(cause_id), cause);
    if (cause)
        json_put_count(cause, "skipped", json_get_count(cause, "skipped") + 1);
    if (json) {
        json_put_count(json, "released_by", journal_tasks_find(t, id)->released_by);
        json_put_count(json, "caused_by", cause_id);
    }
}

static void list_page(const struct journal_tasks *t, const struct task_page *page,
                      struct task_lists *l)
{
    for (unsigned i = 0; i < PAGE_TASKS; i++) {
        const struct journal_task *task = &page->tasks[i];

        if (!task->run)
            continue;
        l->outcomes[task->outcome]++;
        l->added_count += task->added;
        if (task->added)
            list_task(t, l->added, page->first_id + i);
        if (task->outcome == OUTCOME_CANCELLED)
            list_task(t, l->cancelled, page->first_id + i);
        if (is_skipped(task))
            list_skipped(t, l, page->first_id + i);
    }
}

static int by_first_id(const void *a, const void *b)
{
    uint64_t x = (*(struct task_page *const *)a)->first_id;
    uint64_t y = (*(struct task_page *const *)b)->first_id;

    return x < y ? -1 : x > y;
}

/* Takes LIST. */
static void put_unless_empty(json_t *farm, const char *key, json_t *list)
{
    if (json_array_size(list))
        json_object_set(farm, key, list);
    json_decref(list);
}

static void put_lists(struct task_lists *l, json_t *farm)
{
    json_t *outcomes = xcheck(json_object());

    for (enum task_outcome o = 0; o < OUTCOMES; o++)
        if (o < OUTCOME_SKIPPED || l->outcomes[o])
            json_put_count(outcomes, outcome_name(o), l->outcomes[o]);
    json_object_set_new(farm, "outcomes", outcomes);
    put_unless_empty(farm, "skipped", l->skipped);
    put_unless_empty(farm, "skip_causes", l->causes);
    put_unless_empty(farm, "cancelled", l->cancelled);
    put_unless_empty(farm, "added", l->added);
    if (l->added_count)
        json_put_count(farm, "tasks_added", l->added_count);
    hashmap_free(&l->cause_by_id);
}

void journal_tasks_finish(struct journal_tasks *t, json_t *farm)
{
    struct task_page **pages = xcalloc(t->pages.count + 1, sizeof(struct task_page *));
    struct task_lists lists = {.skipped = json_array(),
                               .causes = json_array(),
                               .cancelled = json_array(),
                               .added = json_array()};
    size_t count = 0;

    HASHMAP_FOREACH (pages[count], &t->pages)
        count++;
    qsort(pages, count, sizeof(struct task_page *), by_first_id);
    for (size_t i = 0; i < count; i++)
        list_page(t, pages[i], &lists);
    put_lists(&lists, farm);
    for (size_t i = 0; i < count; i++)
        free(pages[i]);
    free(pages);
    hashmap_free(&t->pages);
    buf_free(&t->texts);
    json_decref(t->hosts);
}
