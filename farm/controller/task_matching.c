#include "farm/controller/task_matching.h"

#include <stdlib.h>

struct hashed_number {
    uint64_t hash;
    uint32_t number;
};

struct task_matching {
    const struct resume *past;
    size_t count;
    uint32_t *ids;
    struct hashed_number *by_hash; /* positions, from 0 */
    bool *taken;                   /* for each id */
    bool *is_repeat;               /* for each position: the journal knows its hash */
    uint32_t fresh, hole;
};

static int by_hash_and_number(const void *a, const void *b)
{
    const struct hashed_number *x = a;
    const struct hashed_number *y = b;

    if (x->hash != y->hash)
        return x->hash < y->hash ? -1 : 1;
    return x->number < y->number ? -1 : x->number > y->number;
}

static int by_value(const void *a, const void *b)
{
    return *(const uint32_t *)a < *(const uint32_t *)b ? -1 : 1;
}

static void give(struct task_matching *m, size_t position, uint32_t id)
{
    m->ids[position] = id;
    m->taken[id] = true;
}

static void match_moved(struct task_matching *m)
{
    struct hashed_number *known = xcalloc(m->past->last_id + 1, sizeof *known);
    size_t count = 0;
    size_t at = 0;

    for (uint32_t id = 1; id <= m->past->last_id; id++)
        if (resume_task(m->past, id).hash && !resume_task(m->past, id).was_added)
            known[count++] = (struct hashed_number){resume_task(m->past, id).hash, id};
    qsort(known, count, sizeof *known, by_hash_and_number);
    for (const struct hashed_number *t = m->by_hash; t < m->by_hash + m->count; t++) {
        while (at < count && (known[at].hash < t->hash ||
                              (known[at].hash == t->hash && m->taken[known[at].number])))
            at++;
        m->is_repeat[t->number] = at && known[at - 1].hash == t->hash;
        if (!m->ids[t->number] && at < count && known[at].hash == t->hash)
            give(m, t->number, known[at].number);
    }
    free(known);
}

/* A journal that lists no tasks says nothing of those that never ended. One more of a run of equal
 * commands is likely to be among them. */
static uint32_t id_for_new(struct task_matching *m, size_t position)
{
    uint32_t following = position ? m->ids[position - 1] + 1 : 1;

    if (!m->taken[following])
        return following;
    if (!m->taken[position + 1])
        return (uint32_t)position + 1;
    while (m->is_repeat[position] && ++m->hole < m->fresh)
        if (!m->taken[m->hole] && !resume_task(m->past, m->hole).hash)
            return m->hole;
    while (m->taken[m->fresh])
        m->fresh++;
    return m->fresh;
}

static void order_equal_tasks(struct task_matching *m)
{
    uint32_t *ids = xcalloc(m->count + 1, sizeof *ids);

    for (size_t first = 0, count; first < m->count; first += count) {
        const struct hashed_number *group = m->by_hash + first;

        for (count = 0; first + count < m->count && group[count].hash == group->hash; count++)
            ids[count] = m->ids[group[count].number];
        qsort(ids, count, sizeof *ids, by_value);
        for (size_t i = 0; i < count; i++)
            m->ids[group[i].number] = ids[i];
    }
    free(ids);
}

uint32_t *task_matching_ids(const struct resume *past, const uint64_t *hashes, size_t count)
{
    struct task_matching m = {.past = past, .count = count, .fresh = (uint32_t)past->last_id + 1};

    m.ids = xcalloc(count + 1, sizeof *m.ids);
    m.by_hash = xcalloc(count + 1, sizeof *m.by_hash);
    m.is_repeat = xcalloc(count + 1, sizeof *m.is_repeat);
    m.taken = xcalloc(m.fresh + 2 * count + 1, sizeof *m.taken);
    for (uint32_t id = 1; id <= past->last_id; id++)
        m.taken[id] = resume_task(past, id).was_added;
    for (uint32_t i = 0; i < count; i++) {
        m.by_hash[i] = (struct hashed_number){hashes[i], i};
        if (!m.taken[i + 1] && resume_task(past, i + 1).hash == hashes[i])
            give(&m, i, i + 1);
    }
    qsort(m.by_hash, count, sizeof *m.by_hash, by_hash_and_number);
    match_moved(&m);
    for (size_t i = 0; i < count; i++)
        if (!m.ids[i])
            give(&m, i, id_for_new(&m, i));
    order_equal_tasks(&m);
    free(m.by_hash);
    free(m.is_repeat);
    free(m.taken);
    return m.ids;
}
