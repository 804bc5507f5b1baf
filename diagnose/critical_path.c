#include "diagnose/critical_path.h"

#include <stdlib.h>

enum {
    LINKS_LISTED = 1000
};

/* Its three times fill all from the end of the link before it to its own end. */
struct path_link {
    uint64_t id, wait_ms, retried_ms, run_ms;
};

/* Appends the ids from LAST back. A task that was added after its releaser's end waited for nobody
 * but the one who added it. */
static void follow(struct journal_tasks *tasks, uint64_t last, struct buf *ids)
{
    struct journal_task *task = journal_tasks_find(tasks, last);
    const struct journal_task *next = task;

    for (uint64_t id = last; task && task->run == next->run && task->ended && !task->visited &&
                             (task == next || task->ended_ms >= next->added_ms);) {
        buf_add(ids, &id, sizeof id);
        task->visited = true;
        next = task;
        id = task->released_by;
        task = journal_tasks_find(tasks, id);
    }
}

/* Moves *AT_MS on to the task's end. The hosts' clocks may differ, so no time may count twice. */
static struct path_link link_of(const struct journal_tasks *tasks, uint64_t id, uint64_t *at_ms)
{
    const struct journal_task *task = journal_tasks_find(tasks, id);
    uint64_t span = task->ended_ms - MIN(task->ended_ms, *at_ms);
    struct path_link link = {.id = id, .run_ms = MIN(task->run_ms, span)};

    link.retried_ms = MIN(task->retried_ms, span - link.run_ms);
    link.wait_ms = span - link.run_ms - link.retried_ms;
    *at_ms += span;
    return link;
}

static uint64_t length_of(const struct path_link *link)
{
    return link->wait_ms + link->retried_ms + link->run_ms;
}

static void put_times(json_t *json, const struct path_link *link)
{
    json_put_count(json, "wait_ms", link->wait_ms);
    json_put_count(json, "retried_ms", link->retried_ms);
    json_put_count(json, "run_ms", link->run_ms);
}

/* The least length of a link such that no more than LINKS_LISTED are longer. */
static uint64_t length_listed(const struct path_link *links, size_t count, uint64_t total_ms)
{
    uint64_t low = 0;

    for (uint64_t high = total_ms; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        size_t longer = 0;

        for (size_t i = 0; i < count; i++)
            longer += length_of(&links[i]) > middle;
        if (longer > LINKS_LISTED)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static json_t *list_links(const struct journal_tasks *tasks, const struct path_link *links,
                          size_t count, uint64_t least)
{
    json_t *list = xcheck(json_array());
    size_t ties = LINKS_LISTED;

    for (size_t i = 0; i < count; i++)
        ties -= length_of(&links[i]) > least;
    for (const struct path_link *link = links; link < links + count; link++) {
        const struct journal_task *task = journal_tasks_find(tasks, link->id);

        if (length_of(link) < least || (length_of(link) == least && !ties))
            continue;
        ties -= length_of(link) == least;

        json_t *json = journal_tasks_json(tasks, link->id);
        json_put_text(json, "host", journal_tasks_text(tasks, task->host));
        json_put_count(json, "ms", task->ended_ms - task->run_ms);
        put_times(json, link);
        json_array_append_new(list, json);
    }
    return list;
}

static void mark(const struct journal_tasks *tasks, uint64_t id, struct journal_timeline *timeline)
{
    const struct journal_task *task = journal_tasks_find(tasks, id);

    journal_timeline_take_critical(timeline, &(struct journal_attempt){
                                                 .id = id,
                                                 .name = journal_tasks_text(tasks, task->name),
                                                 .host = journal_tasks_text(tasks, task->host),
                                                 .outcome = task->outcome,
                                                 .from_ms = task->ended_ms - task->run_ms,
                                                 .to_ms = task->ended_ms,
                                             });
}

json_t *critical_path_json(struct journal_tasks *tasks, uint64_t last,
                           struct journal_timeline *timeline)
{
    json_t *path = xcheck(json_object());
    struct buf chain = {0};

    follow(tasks, last, &chain);

    const uint64_t *ids = (const uint64_t *)chain.data;
    size_t count = chain.len / sizeof *ids;
    struct path_link *links = xcalloc(count + 1, sizeof *links);
    struct path_link total = {0};
    uint64_t at_ms = count ? journal_tasks_find(tasks, ids[count - 1])->added_ms : 0;

    json_put_count(path, "count", count);
    json_put_count(path, "ms", at_ms);
    for (size_t i = 0; i < count; i++) {
        links[i] = link_of(tasks, ids[count - 1 - i], &at_ms);
        total.wait_ms += links[i].wait_ms;
        total.retried_ms += links[i].retried_ms;
        total.run_ms += links[i].run_ms;
        mark(tasks, links[i].id, timeline);
    }
    put_times(path, &total);
    json_object_set_new(
        path, "tasks",
        list_links(tasks, links, count, length_listed(links, count, length_of(&total))));
    free(links);
    buf_free(&chain);
    return path;
}
