#include "farm/controller/task_graph.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/output_name.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    CYCLE_SHOWN = 8,
    NAMES_COMPARED = 20000 /* in the search for one that is like an unknown name */
};

enum graph_visit {
    UNSEEN,
    ON_PATH,
    SORTED
};

struct graph_edge {
    struct stated_task *child;
    uint32_t next; /* from 1 */
};

struct graph_step {
    struct stated_task *task;
    const char *parent; /* the next to visit */
};

static struct hash_key key_of(const char *text)
{
    size_t len = strlen(text);

    return (struct hash_key){text_hash(text), text_hash_more(len, text, len)};
}

/* Returns false unless S names a file for that stream which another task could name too. */
static bool file_key(const struct stated_task *s, int stream, struct hash_key *key)
{
    const char *file = !s->extras ? NULL : stream ? s->extras->error : s->extras->output;

    if (!file || output_name_has(file, 't') || !strcmp(file, "/dev/null"))
        return false;

    char *path = xasprintf("%s/%s", *file == '/' ? "" : s->extras->cwd ?: ".", file);
    struct strv parts = {0};
    struct buf plain = {0};

    strv_split(&parts, path, "/");
    buf_printf(&plain, "%s", *path == '/' ? "/" : "");
    for (size_t i = 0; i < parts.count; i++)
        if (strcmp(parts.v[i], ".") != 0)
            buf_printf(&plain, "%s/", parts.v[i]);
    *key = key_of(buf_str(&plain));
    buf_free(&plain);
    strv_free(&parts);
    free(path);
    return true;
}

static void describe(const struct stated_task *s, struct buf *out)
{
    if (s->line)
        buf_printf(out, "line %" PRIu64, s->line);
    else if (s->id)
        buf_printf(out, "added task %" PRIu32, s->id);
    else
        buf_printf(out, "a task that is being added");
}

static int refuse_twin(const char *what, const char *text, const struct stated_task *other,
                       struct error *err)
{
    struct buf where = {0};

    describe(other, &where);
    error_set(err, "the %s \"%.300s\" is also that of %s", what, text, buf_str(&where));
    buf_free(&where);
    return -1;
}

int task_graph_add(struct task_graph *g, struct stated_task *s, struct error *err)
{
    const struct stated_task *other = task_graph_find(g, s->name);
    struct hash_key key;

    if (other)
        return refuse_twin("name", s->name, other, err);
    for (int stream = 0; stream < 2; stream++)
        if (file_key(s, stream, &key) && (other = hashmap_get(&g->by_file, key)))
            return refuse_twin("output file", stream ? s->extras->error : s->extras->output, other,
                               err);
    for (int stream = 0; stream < 2; stream++)
        if (file_key(s, stream, &key))
            hashmap_put(&g->by_file, key, s);
    if (*s->name)
        hashmap_put(&g->by_name, key_of(s->name), s);
    if (g->count == g->size) {
        g->size = MAX(2 * g->size, 64);
        g->tasks = xreallocarray(g->tasks, g->size, sizeof(struct stated_task *));
    }
    g->tasks[g->count++] = s;
    return 0;
}

void task_graph_cut(struct task_graph *g, size_t count)
{
    struct hash_key key;

    while (g->count > count) {
        struct stated_task *s = g->tasks[--g->count];

        for (int stream = 0; stream < 2; stream++)
            if (file_key(s, stream, &key))
                hashmap_remove(&g->by_file, key);
        if (*s->name)
            hashmap_remove(&g->by_name, key_of(s->name));
        stated_task_free(s);
    }
}

void task_graph_free(struct task_graph *g)
{
    for (size_t i = 0; i < g->count; i++)
        stated_task_free(g->tasks[i]);
    free(g->tasks);
    hashmap_free(&g->by_name);
    hashmap_free(&g->by_file);
    buf_free(&g->edges);
}

struct stated_task *task_graph_find(const struct task_graph *g, const char *name)
{
    return *name ? hashmap_get(&g->by_name, key_of(name)) : NULL;
}

struct stated_task *task_graph_next_parent(const struct task_graph *g, const char **name)
{
    struct stated_task *parent = task_graph_find(g, *name);

    *name += parent ? strlen(*name) + 1 : 0;
    return parent;
}

static int refuse_unknown(const struct task_graph *g, const char *name, struct error *err)
{
    const char *like = NULL;
    size_t least = 3;

    for (size_t i = 0; i < MIN(g->count, NAMES_COMPARED); i++) {
        size_t distance = *g->tasks[i]->name ? text_distance(g->tasks[i]->name, name) : least;

        like = distance < least ? g->tasks[i]->name : like;
        least = MIN(least, distance);
    }
    return error_set(err, "\"after\" has \"%s\", which is no task's name%s%s%s", name,
                     like ? "; the nearest is \"" : "", like ?: "", like ? "\"" : "");
}

/* The last of PATH comes after FIRST, which is on it too. */
static int refuse_cycle(const struct graph_step *path, size_t depth,
                        const struct stated_task *first, struct error *err)
{
    struct buf text = {0};
    size_t from = 0;

    while (path[from].task != first)
        from++;
    for (size_t i = from; i < MIN(depth, from + CYCLE_SHOWN); i++) {
        buf_printf(&text, "%.60s (", path[i].task->name);
        describe(path[i].task, &text);
        buf_printf(&text, ")%s comes after ", i == from ? "" : ", which");
    }
    if (depth - from > CYCLE_SHOWN)
        buf_printf(&text, "%zu more in turn, and the last after ", depth - from - CYCLE_SHOWN);
    error_set(err, "a cycle: %s%.60s", buf_str(&text), first->name);
    buf_free(&text);
    return -1;
}

/* Appends ROOT to *SORTED, behind those of its ancestors that are not there yet. */
static int sort_from(struct task_graph *g, struct stated_task *root, struct graph_step *path,
                     struct stated_task ***sorted, const struct stated_task **at_fault,
                     struct error *err)
{
    size_t depth = 0;

    for (struct stated_task *next = root; next || depth;) {
        if (next && next->visit == ON_PATH)
            return refuse_cycle(path, depth, *at_fault = next, err);
        if (next && next->visit == UNSEEN) {
            next->visit = ON_PATH;
            path[depth++] = (struct graph_step){next, next->after};
        }

        struct graph_step *top = &path[depth - 1];
        if ((next = task_graph_next_parent(g, &top->parent)))
            continue;
        *at_fault = top->task;
        if (*top->parent)
            return refuse_unknown(g, top->parent, err);
        top->task->visit = SORTED;
        *(*sorted)++ = top->task;
        depth--;
    }
    return 0;
}

struct stated_task **task_graph_sort(struct task_graph *g, size_t first,
                                     const struct stated_task **at_fault, struct error *err)
{
    struct stated_task **sorted = xcalloc(g->count - first + 1, sizeof(struct stated_task *));
    struct graph_step *path = xcalloc(g->count - first + 1, sizeof *path);
    struct stated_task **end = sorted;

    for (size_t i = first; sorted && i < g->count; i++) {
        if (g->tasks[i]->visit == UNSEEN &&
            sort_from(g, g->tasks[i], path, &end, at_fault, err) < 0) {
            free(sorted);
            sorted = NULL;
        }
    }
    free(path);
    return sorted;
}

void task_graph_join(struct task_graph *g, struct stated_task *parent, struct stated_task *child)
{
    buf_add(&g->edges, &(struct graph_edge){child, parent->first_edge}, sizeof(struct graph_edge));
    parent->first_edge = (uint32_t)(g->edges.len / sizeof(struct graph_edge));
}

struct stated_task *task_graph_next_child(const struct task_graph *g, uint32_t *edge)
{
    if (!*edge)
        return NULL;

    const struct graph_edge *e = (const struct graph_edge *)(void *)g->edges.data + *edge - 1;
    *edge = e->next;
    return e->child;
}
