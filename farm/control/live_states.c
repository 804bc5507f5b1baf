#include "farm/control/live_states.h"

#include "farm/controller/task_table.h"

static struct task_row row_of(const void *arg, uint64_t id)
{
    const struct live_states *s = arg;
    const struct stated_task *spec = task_table_spec(s->core->tasks, id);
    struct task_row row = {task_table_state(s->core->tasks, id), spec ? spec->name : NULL, NULL};

    if (row.state == STATE_PENDING) {
        row.host = hashmap_get(&s->hosts, HASH_KEY(id));
        row.state = row.host ? LISTED_RUNNING : LISTED_WAITING;
        /* A plain file's line gets its outcome only when the farm comes to it. */
        if (!row.host && !spec && task_table_is_cancelled(s->core->tasks, id))
            row.state = OUTCOME_CANCELLED;
    } else if (row.state >= OUTCOMES) {
        row.state = row.state == STATE_BLOCKED ? LISTED_BLOCKED : LISTED_ABSENT;
    }
    return row;
}

static uint64_t find(const void *arg, const char *name)
{
    return task_table_find(((const struct live_states *)arg)->core->tasks, name);
}

static void note_host(void *arg, const struct farm_task *t, const char *host, bool runs)
{
    if (runs)
        hashmap_put(arg, HASH_KEY(t->id), (char *)host);
}

void live_states_take(struct live_states *s, const struct farm_core *core)
{
    *s = (struct live_states){{row_of, find, s, task_table_last_id(core->tasks)}, .core = core};
    dispatch_visit_out(core->dispatch, note_host, &s->hosts);
}

void live_states_free(struct live_states *s)
{
    hashmap_free(&s->hosts);
}
