#include "farm/controller/task_readiness.h"

#include <stdlib.h>

static bool is_more_urgent(const void *a, const void *b)
{
    const struct stated_task *x = a;
    const struct stated_task *y = b;

    return x->priority != y->priority ? x->priority > y->priority : x->turn < y->turn;
}

void task_readiness_init(struct task_readiness *r, struct task_register *reg)
{
    *r = (struct task_readiness){.reg = reg};
    for (enum ready_queue q = 0; q < QUEUES; q++)
        r->queues[q].before = is_more_urgent;
}

void task_readiness_free(struct task_readiness *r)
{
    for (enum ready_queue q = 0; q < QUEUES; q++)
        heap_free(&r->queues[q]);
    task_graph_free(&r->graph);
    buf_free(&r->by_id);
}

static struct stated_task **place_of(const struct task_readiness *r, uint64_t id)
{
    return id < r->by_id.len / sizeof(struct stated_task *)
               ? (struct stated_task **)(void *)r->by_id.data + id
               : NULL;
}

struct stated_task *task_readiness_spec(const struct task_readiness *r, uint64_t id)
{
    return place_of(r, id) ? *place_of(r, id) : NULL;
}

static unsigned state_of(const struct task_readiness *r, const struct stated_task *s)
{
    return task_register_state(r->reg, s->id);
}

static bool is_placed(const struct stated_task *s)
{
    return s->reserves || s->shape.time_ms;
}

/* For a task that is blocked. */
static void release(struct task_readiness *r, struct stated_task *s, bool to_run)
{
    r->blocked--;
    task_register_set(r->reg, s->id, STATE_PENDING);
    heap_push(&r->queues[!to_run ? QUEUE_DROPPED : is_placed(s) ? QUEUE_PLACED : QUEUE_USUAL], s);
}

static uint64_t done_at(const struct task_readiness *r, const struct stated_task *s)
{
    return resume_success(r->reg->past, s->id, s->hash);
}

/* What the earlier runs have left of it. */
static void judge(struct task_readiness *r, const struct stated_task *s)
{
    unsigned state = state_of(r, s);
    const char *name = s->after;

    for (const struct stated_task *parent; (parent = task_graph_next_parent(&r->graph, &name));) {
        unsigned theirs = state_of(r, parent);

        if (state == OUTCOME_SUCCEEDED &&
            (theirs != OUTCOME_SUCCEEDED || done_at(r, parent) > done_at(r, s)))
            state = STATE_PENDING;
    }
    task_register_set(r->reg, s->id, state < OUTCOMES ? state : STATE_BLOCKED);
    r->done_before += state == OUTCOME_SUCCEEDED;
}

static void enter(struct task_readiness *r, struct stated_task *s)
{
    const char *name = s->after;
    bool can_run = true;

    r->blocked++;
    r->needs_gpus |= s->shape.gpus > 0;
    r->needs_memory |= s->shape.memory > 0;
    s->turn = (uint32_t)++r->turns;
    for (struct stated_task *parent;
         can_run && (parent = task_graph_next_parent(&r->graph, &name));) {
        unsigned theirs = state_of(r, parent);

        can_run = theirs >= OUTCOMES || theirs == OUTCOME_SUCCEEDED;
        if (theirs >= OUTCOMES) {
            task_graph_join(&r->graph, parent, s);
            s->unmet++;
        } else if (!can_run || !s->released_by ||
                   done_at(r, parent) > done_at(r, task_readiness_spec(r, s->released_by))) {
            s->released_by = parent->id;
        }
    }
    if (!s->unmet || !can_run)
        release(r, s, can_run);
}

int task_readiness_admit(struct task_readiness *r, size_t first,
                         const struct stated_task **at_fault, struct error *err)
{
    struct stated_task **sorted = task_graph_sort(&r->graph, first, at_fault, err);

    if (!sorted)
        return -1;
    for (struct stated_task **s = sorted; *s; s++) {
        while (!place_of(r, (*s)->id))
            buf_add(&r->by_id, &(struct stated_task *){NULL}, sizeof(struct stated_task *));
        *place_of(r, (*s)->id) = *s;
        judge(r, *s);
    }
    free(sorted);
    for (size_t i = first; i < r->graph.count; i++)
        if (state_of(r, r->graph.tasks[i]) == STATE_BLOCKED)
            enter(r, r->graph.tasks[i]);
    return 0;
}

struct farm_task *task_readiness_take(struct task_readiness *r, enum ready_queue queue)
{
    const struct stated_task *s = heap_pop(&r->queues[queue]);
    struct farm_task *t = s ? farm_task_new(s->command) : NULL;

    if (!t)
        return NULL;
    t->spec = s;
    t->id = s->id;
    t->line = s->line;
    t->hash = s->hash;
    t->turn = s->turn;
    t->shape = s->shape;
    t->is_placed = is_placed(s);
    return t;
}

void task_readiness_ended(struct task_readiness *r, uint64_t id, enum task_outcome outcome)
{
    const struct stated_task *s = task_readiness_spec(r, id);
    uint32_t edge = s && outcome != OUTCOME_STOPPED ? s->first_edge : 0;

    task_register_set(r->reg, id, outcome);
    for (struct stated_task *child; (child = task_graph_next_child(&r->graph, &edge));) {
        if (state_of(r, child) != STATE_BLOCKED)
            continue;
        child->released_by = (uint32_t)id;
        if (outcome != OUTCOME_SUCCEEDED || !--child->unmet)
            release(r, child, outcome == OUTCOME_SUCCEEDED);
    }
}

struct marked_tasks {
    const struct hashmap *ids;
    struct heap *to;
};

static bool move_if_marked(void *arg, void *spec)
{
    const struct marked_tasks *m = arg;
    bool is_marked = hashmap_get(m->ids, HASH_KEY(((struct stated_task *)spec)->id));

    if (is_marked)
        heap_push(m->to, spec);
    return is_marked;
}

void task_readiness_drop(struct task_readiness *r, const uint64_t *ids, size_t count,
                         const struct hashmap *marked)
{
    struct marked_tasks m = {marked, &r->queues[QUEUE_DROPPED]};

    heap_sift(&r->queues[QUEUE_USUAL], move_if_marked, &m);
    heap_sift(&r->queues[QUEUE_PLACED], move_if_marked, &m);
    for (size_t i = 0; i < count; i++)
        if (task_register_state(r->reg, ids[i]) == STATE_BLOCKED)
            release(r, task_readiness_spec(r, ids[i]), false);
}
