#include "node/leader/followers.h"

#include <stdlib.h>

struct step_watcher {
    struct asker asker;
    unsigned step;
};

struct followers {
    struct leader *leader;
    struct node *node;
    struct step_watcher *list;
    size_t count;
};

struct followers *followers_new(struct leader *l)
{
    struct followers *all = xcalloc(1, sizeof *all);

    *all = (struct followers){.leader = l, .node = &l->node};
    return all;
}

void followers_free(struct followers *all)
{
    if (all)
        free(all->list);
    free(all);
}

static bool has_ranks(const struct followers *all, const struct step_record *step)
{
    return step->of_farm ? step->is_adopted && !step->end
                         : job_digest_step_runs(eventlog_digest(all->leader->log), step->id);
}

/* STEP is NULL if the table has none of that NUMBER. */
static const char *why_not(const struct followers *all, const struct step_record *step,
                           unsigned number)
{
    if (step && step->state == STEP_WAITING)
        return "is still waiting for slots";
    if (step && step->of_farm && !step->end)
        return "is a farm's task that has no ranks running";
    return number <= step_table_last_id(all->leader->steps) ? "has ended" : "has not been started";
}

static void refuse(struct followers *all, const struct asker *asker, unsigned number,
                   const char *why)
{
    struct report r;

    report_init(&r, CAUSE_EXEC_FAILED, all->node->host, "step %u of job %s %s", number,
                all->node->job.id, why);
    node_answer_report(all->node, asker, QT_FAILED, &r);
}

static void tell_of_spawn(struct followers *all, const struct step_watcher *w,
                          const struct step_record *step)
{
    if (step->spawned_by == w->step && step->state == STEP_RUNNING)
        node_answer(all->node, &w->asker, (qt_body){QT_STEP_SPAWNED, {.step = step->id}});
}

/* Its nodes are also those of the ranks that it has spawned. */
static void describe(struct followers *all, const struct asker *to, const struct step_record *step)
{
    const struct step_table *steps = all->leader->steps;
    unsigned *nodes = xcalloc(all->node->hosts + 1, sizeof *nodes);
    unsigned count = 0;

    for (const struct step_record *s = step; s; s = step_table_next(steps, s))
        for (unsigned i = 0; (s == step || s->spawned_by == step->id) && i < s->host_count; i++)
            nodes[s->hosts[i].node] = s->hosts[i].node;
    for (unsigned node = 1; node <= all->node->hosts; node++)
        if (nodes[node])
            nodes[count++] = node;
    node_answer(
        all->node, to,
        (qt_body){QT_STEP_FOUND, {.found = {step->ranks, {count, nodes}, step->writes_files}}});
    free(nodes);
}

void followers_add(struct followers *all, struct asker asker, unsigned step)
{
    const struct step_record *found = step_table_find(all->leader->steps, step);

    followers_forget(all, asker.node, asker.client);
    if (!found || !has_ranks(all, found)) {
        refuse(all, &asker, step, why_not(all, found, step));
        return;
    }
    describe(all, &asker, found);
    all->list = xreallocarray(all->list, all->count + 1, sizeof *all->list);
    all->list[all->count++] = (struct step_watcher){asker, step};
    while ((found = step_table_next(all->leader->steps, found)))
        tell_of_spawn(all, &all->list[all->count - 1], found);
}

void followers_step_started(struct followers *all, const struct step_record *step)
{
    for (size_t i = 0; i < all->count; i++)
        tell_of_spawn(all, &all->list[i], step);
}

void followers_step_ended(struct followers *all, unsigned step, unsigned status)
{
    for (size_t i = all->count; i-- > 0;) {
        if (all->list[i].step != step)
            continue;
        node_answer(all->node, &all->list[i].asker, (qt_body){QT_STEP_OVER, {.status = status}});
        all->list[i] = all->list[--all->count];
    }
}

void followers_forget(struct followers *all, unsigned node, unsigned client)
{
    for (size_t i = all->count; i-- > 0;)
        if (asker_is_among(&all->list[i].asker, node, client))
            all->list[i] = all->list[--all->count];
}
