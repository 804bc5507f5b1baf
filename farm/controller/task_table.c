#include "farm/controller/task_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "farm/controller/task_readiness.h"
#include "lib/util/text.h"

enum {
    LINES_PLACED_AHEAD = 16384
};

struct task_table {
    const struct farm_options *options;
    const struct task_table_ops *ops;
    void *arg;
    struct task_register reg;
    struct task_source *source;
    const struct task_source_state *input;
    struct task_readiness readiness;
    uint64_t digest;

    struct hashmap cancelled;            /* ids of tasks that have not ended */
    struct farm_task_list dropped_lines; /* cancelled */
    task_shape_check *check;
    void *check_arg;
};

static int blame(const struct task_table *t, const struct stated_task *s, struct error *err)
{
    if (s->line)
        return error_prefix(err, "%s:%" PRIu64, t->input->name, s->line);
    return error_prefix(err, "added task %" PRIu32, s->id);
}

static int take_spec(struct task_table *t, struct stated_task *s, struct error *err)
{
    if (s && task_graph_add(&t->readiness.graph, s, err) == 0)
        return 0;
    stated_task_free(s);
    return -1;
}

static int read_line(void *arg, const struct taskfile *f, const char *text, struct error *err)
{
    struct task_table *t = arg;
    struct stated_task *s = stated_task_parse(text, t->options, err);
    char hash[17];

    if (take_spec(t, s, err) < 0)
        return error_prefix(err, "%s:%" PRIu64, t->input->name, f->line);
    s->line = f->line;
    snprintf(hash, sizeof hash, "%016" PRIx64, s->hash);
    t->digest = text_hash_more(t->reg.count ? t->digest : TEXT_HASH_START, hash, sizeof hash);
    return task_register_enter(&t->reg, s->hash, s->line, err);
}

static int admit_from(struct task_table *t, size_t first, struct error *err)
{
    const struct stated_task *at_fault;

    return task_readiness_admit(&t->readiness, first, &at_fault, err) < 0 ? blame(t, at_fault, err)
                                                                          : 0;
}

/* A task that has changed and moved has a new id. Its success under the old one must not come back
 * if the change is undone. */
static void supersede_by_name(struct task_table *t)
{
    const struct task_graph *g = &t->readiness.graph;
    struct hashmap names = {0};

    for (uint64_t id = 1; id <= t->reg.past->last_id; id++) {
        struct past_task then = resume_task(t->reg.past, id);

        if (!then.done_at || !then.name || then.was_added ||
            task_register_state(&t->reg, id) != STATE_ABSENT)
            continue;
        for (size_t i = names.count ? g->count : 0; i < g->count; i++)
            hashmap_put(&names, HASH_KEY(text_hash(g->tasks[i]->name)), t);
        if (hashmap_get(&names, HASH_KEY(then.name)))
            buf_add(&t->reg.superseded, &id, sizeof id);
    }
    hashmap_free(&names);
}

static int read_graph(struct task_table *t, struct error *err)
{
    const struct task_graph *g = &t->readiness.graph;

    if (task_source_scan(t->source, read_line, t, err) < 0 ||
        task_register_conclude(&t->reg, t->digest, err) < 0)
        return -1;
    task_source_concluded(t->source, t->digest);
    for (size_t i = 0; i < g->count; i++)
        g->tasks[i]->id = (uint32_t)task_register_id(&t->reg, i + 1);
    supersede_by_name(t);
    return admit_from(t, 0, err);
}

/* A task that has succeeded needs none of those that have left the file since. */
static void forget_missing_parents(const struct task_graph *g, struct stated_task *s)
{
    char *kept = s->command + (s->after - s->command);

    for (const char *name = s->after, *next; *name; name = next) {
        next = name + strlen(name) + 1;
        if (task_graph_find(g, name))
            kept = (char *)memmove(kept, name, (size_t)(next - name)) + (next - name);
    }
    *kept = '\0';
}

/* One that was cancelled is so in each run, since its owner has no file to take it out of. */
static int restore_added(struct task_table *t, struct error *err)
{
    const struct resume *past = t->reg.past;
    const struct task_graph *g = &t->readiness.graph;
    struct buf cancelled = {0};
    size_t first = g->count;
    size_t at = 0;
    uint64_t id;

    for (const char *text; (text = resume_next_added(past, &at, &id));) {
        struct stated_task *s = stated_task_parse(text, t->options, err);

        if (take_spec(t, s, err) < 0)
            return error_prefix(err, "added task %" PRIu64, id);
        s->id = (uint32_t)id;
    }
    for (size_t i = first; i < g->count; i++) {
        bool is_done = resume_success(past, id = g->tasks[i]->id, g->tasks[i]->hash);

        task_register_set(&t->reg, id, is_done ? OUTCOME_SUCCEEDED : STATE_PENDING);
        if (is_done || resume_task(past, id).was_cancelled)
            forget_missing_parents(g, g->tasks[i]);
        if (resume_task(past, id).was_cancelled)
            buf_add(&cancelled, &id, sizeof id);
    }

    int result = admit_from(t, first, err);
    if (result == 0 && cancelled.len)
        task_table_cancel(t, (const uint64_t *)(void *)cancelled.data, cancelled.len / sizeof id);
    buf_free(&cancelled);
    return result;
}

/* The turns of added tasks follow those of the lines. */
static void count_lines_turns(struct task_table *t)
{
    if (!t->options->is_graph && !t->readiness.graph.count)
        t->readiness.turns = t->reg.count - t->reg.done;
}

struct task_table *task_table_open(const struct farm_options *o, const struct resume *past,
                                   struct error *err)
{
    struct task_table *t = xcalloc(1, sizeof *t);

    *t = (struct task_table){.options = o, .reg = {.options = o, .past = past}};
    task_readiness_init(&t->readiness, &t->reg);
    TAILQ_INIT(&t->dropped_lines);
    t->source = task_source_open(o, &t->reg, err);
    t->input = t->source ? task_source_state(t->source) : NULL;
    count_lines_turns(t);
    if (t->source && (!o->is_graph || read_graph(t, err) == 0) && restore_added(t, err) == 0)
        return t;
    task_table_free(t);
    return NULL;
}

void task_table_start(struct task_table *t, struct loop *loop, const struct task_table_ops *ops,
                      void *arg)
{
    t->ops = ops;
    t->arg = arg;
    if (!t->options->is_graph)
        task_source_start(t->source, loop, ops->changed, arg);
}

void task_table_free(struct task_table *t)
{
    if (!t)
        return;
    farm_task_free_all(&t->dropped_lines);
    hashmap_free(&t->cancelled);
    task_source_free(t->source);
    task_readiness_free(&t->readiness);
    task_register_free(&t->reg);
    free(t);
}

struct task_source *task_table_source(const struct task_table *t)
{
    return t->source;
}

struct task_register *task_table_register(struct task_table *t)
{
    return &t->reg;
}

static bool places_lines(const struct task_table *t)
{
    return task_shape_exceeds_slots(&t->options->defaults);
}

struct task_table_counts task_table_counts(const struct task_table *t)
{
    const struct task_readiness *r = &t->readiness;
    const struct task_shape *usual = &t->options->defaults;

    return (struct task_table_counts){
        .ready = r->queues[QUEUE_USUAL].count + (places_lines(t) ? 0 : t->input->waiting),
        .to_place = r->queues[QUEUE_PLACED].count + (places_lines(t) ? t->input->waiting : 0),
        .blocked = r->blocked,
        .done_before = r->done_before + (t->options->is_graph ? 0 : t->reg.done),
        .needs_gpus = r->needs_gpus || usual->gpus,
        .needs_memory = r->needs_memory || usual->memory,
    };
}

bool task_table_has_more(const struct task_table *t)
{
    struct task_table_counts c = task_table_counts(t);

    return c.ready || c.to_place || c.blocked || t->readiness.queues[QUEUE_DROPPED].count ||
           !TAILQ_EMPTY(&t->dropped_lines) || (!t->input->counted && !t->input->failure);
}

static struct farm_task *next_line(struct task_table *t)
{
    struct farm_task *task;

    while ((task = task_source_next(t->source)) && task_table_is_cancelled(t, task->id)) {
        TAILQ_INSERT_TAIL(&t->dropped_lines, task, entry);
        t->ops->changed(t->arg);
    }
    return task;
}

static bool is_line_next(const struct task_table *t)
{
    const struct stated_task *first = heap_first(&t->readiness.queues[QUEUE_USUAL]);

    return !first || (t->input->waiting && !places_lines(t) && first->priority <= 0);
}

bool task_table_precedes(const struct task_table *t, const struct farm_task *placed)
{
    const struct stated_task *first =
        is_line_next(t) ? NULL : heap_first(&t->readiness.queues[QUEUE_USUAL]);
    const struct task_shape *s = &placed->shape;
    uint64_t slots = (uint64_t)s->cpus * task_shape_ranks(s);
    int ours = first ? first->priority : 0;
    int theirs = farm_task_priority(placed);

    if (!task_table_counts(t).ready || ours != theirs)
        return task_table_counts(t).ready && ours > theirs;
    if (s->gpus || slots != t->options->slots_each)
        return !s->gpus && slots < t->options->slots_each;
    return !s->memory && (!first || first->turn < placed->turn);
}

struct farm_task *task_table_next(struct task_table *t)
{
    if (is_line_next(t))
        return places_lines(t) ? NULL : next_line(t);
    return task_readiness_take(&t->readiness, QUEUE_USUAL);
}

struct farm_task *task_table_next_placed(struct task_table *t, uint64_t taken_and_waiting)
{
    struct farm_task *task = task_readiness_take(&t->readiness, QUEUE_PLACED);

    return !task && places_lines(t) && taken_and_waiting < LINES_PLACED_AHEAD ? next_line(t) : task;
}

struct farm_task *task_table_next_dropped(struct task_table *t, enum task_outcome *outcome)
{
    struct farm_task *task = TAILQ_FIRST(&t->dropped_lines);

    if (task)
        TAILQ_REMOVE(&t->dropped_lines, task, entry);
    else
        task = task_readiness_take(&t->readiness, QUEUE_DROPPED);
    if (task)
        *outcome = task_table_is_cancelled(t, task->id) ? OUTCOME_CANCELLED : OUTCOME_SKIPPED;
    return task;
}

void task_table_ended(struct task_table *t, uint64_t id, enum task_outcome outcome)
{
    if (t->cancelled.count)
        hashmap_remove(&t->cancelled, HASH_KEY(id));
    task_readiness_ended(&t->readiness, id, outcome);
}

void task_table_cancel(struct task_table *t, const uint64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        unsigned state = task_register_state(&t->reg, ids[i]);

        if (state == STATE_BLOCKED || state == STATE_PENDING)
            hashmap_put(&t->cancelled, HASH_KEY(ids[i]), t);
    }
    task_readiness_drop(&t->readiness, ids, count, &t->cancelled);
    task_source_sift(t->source, &t->cancelled, &t->dropped_lines);
}

bool task_table_is_cancelled(const struct task_table *t, uint64_t id)
{
    return t->cancelled.count && hashmap_get(&t->cancelled, HASH_KEY(id));
}

unsigned task_table_state(const struct task_table *t, uint64_t id)
{
    return task_register_state(&t->reg, id);
}

const struct stated_task *task_table_spec(const struct task_table *t, uint64_t id)
{
    return task_readiness_spec(&t->readiness, id);
}

uint64_t task_table_last_id(const struct task_table *t)
{
    return t->reg.last_id;
}

uint64_t task_table_find(const struct task_table *t, const char *name)
{
    const struct stated_task *s = task_graph_find(&t->readiness.graph, name);

    return s ? s->id : 0;
}

static int read_added(struct task_table *t, const json_t *objects, struct error *err)
{
    for (size_t i = 0; i < json_array_size(objects); i++) {
        struct stated_task *s = stated_task_read(json_array_get(objects, i), t->options, err);

        if (take_spec(t, s, err) < 0 || (t->check && t->check(t->check_arg, &s->shape, err) < 0))
            return error_prefix(err, "%zu", i + 1);
        s->id = (uint32_t)(t->reg.last_id + 1 + i);
    }
    return 0;
}

int task_table_add(struct task_table *t, const json_t *objects, uint64_t *first_id,
                   struct error *err)
{
    struct task_graph *g = &t->readiness.graph;
    const struct stated_task *at_fault = NULL;
    size_t first = g->count;

    if (!t->input->counted)
        return error_set(err, "no task can be added before the farm has read %s to its end",
                         t->input->name);
    if (first + json_array_size(objects) > GRAPH_TASKS_MAX)
        return error_set(err, "a farm can hold %d such tasks", GRAPH_TASKS_MAX);
    count_lines_turns(t);
    *first_id = t->reg.last_id + 1;
    if (read_added(t, objects, err) < 0 ||
        task_readiness_admit(&t->readiness, first, &at_fault, err) < 0) {
        if (at_fault)
            error_prefix(err, "%" PRIu64, at_fault->id - *first_id + 1);
        task_graph_cut(g, first);
        return -1;
    }
    for (size_t i = 0; i < json_array_size(objects); i++)
        t->ops->added(t->arg, *first_id + i, json_array_get(objects, i));
    t->ops->changed(t->arg);
    return 0;
}

int task_table_check(struct task_table *t, task_shape_check *check, void *arg, struct error *err)
{
    const struct task_graph *g = &t->readiness.graph;
    const struct task_shape *passed = NULL;
    bool has_lines = t->input->waiting || !t->input->counted;

    t->check = check;
    t->check_arg = arg;
    if (has_lines && places_lines(t) && check(arg, &t->options->defaults, err) < 0)
        return error_prefix(err, "%s", t->input->name);
    for (struct stated_task *const *s = g->tasks; s < g->tasks + g->count; s++) {
        if (task_register_state(&t->reg, (*s)->id) < OUTCOMES ||
            task_table_is_cancelled(t, (*s)->id) ||
            (passed && task_shape_equal(passed, &(*s)->shape)))
            continue;
        passed = &(*s)->shape;
        if (check(arg, passed, err) < 0)
            return blame(t, *s, err);
    }
    return 0;
}

struct line_preview {
    struct task_table *table;
    void (*visit)(void *arg, const struct farm_task *task);
    void *arg;
};

static int preview_line(void *arg, const struct taskfile *f, const char *text, struct error *err)
{
    const struct line_preview *p = arg;
    struct farm_task *task = task_source_make(p->table->source, f, text);

    (void)err;
    if (task)
        p->visit(p->arg, task);
    free(task);
    return 0;
}

int task_table_preview(struct task_table *t, void (*visit)(void *arg, const struct farm_task *task),
                       void *arg, struct error *err)
{
    struct line_preview lines = {t, visit, arg};
    struct farm_task *task;

    if (!t->options->is_graph && task_source_scan(t->source, preview_line, &lines, err) < 0)
        return -1;
    while ((task = task_readiness_take(&t->readiness, QUEUE_PLACED)) ||
           (task = task_readiness_take(&t->readiness, QUEUE_USUAL))) {
        visit(arg, task);
        task_table_ended(t, task->id, OUTCOME_SUCCEEDED);
        free(task);
    }
    return 0;
}
