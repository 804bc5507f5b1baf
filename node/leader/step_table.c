#include "node/leader/step_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum host_fitness {
    HOST_FIT,
    HOST_DOUBTFUL,
    HOST_LOST
};

struct step_entry {
    struct step_record record; /* first, so that a record leads to its entry */
    TAILQ_ENTRY(step_entry) link;
    struct asker asker;
    struct plan plan;

    /* While it waits: each host's limit as asked for, and the plan's, which is 0 for a host that
     * it avoids. */
    unsigned *asked, *usable;
};

struct step_table {
    struct resources *resources;
    unsigned hosts;
    enum host_fitness *fitness;
    TAILQ_HEAD(, step_entry) live;
    unsigned last_id;
    const struct step_table_ops *ops;
    void *arg;
};

struct step_table *step_table_create(struct resources *resources, const struct step_table_ops *ops,
                                     void *arg)
{
    struct step_table *t = xcalloc(1, sizeof *t);

    *t = (struct step_table){.resources = resources, .ops = ops, .arg = arg};
    t->hosts = resources_hosts(resources);
    t->fitness = xcalloc(t->hosts, sizeof *t->fitness);
    TAILQ_INIT(&t->live);
    return t;
}

static void forget_limits(struct step_entry *e)
{
    free(e->asked);
    free(e->usable);
    e->plan.limits = e->asked = e->usable = NULL;
}

static void entry_free(struct step_table *t, struct step_entry *e)
{
    resources_give_back(t->resources, &e->plan, &e->record.share);
    forget_limits(e);
    free(e->record.command);
    free(e->record.hosts);
    free(e->record.waits_for);
    free(e);
}

static void start(struct step_table *t, struct step_entry *e, uint64_t now)
{
    struct step_record *r = &e->record;
    const struct resource_share *share = &r->share;
    unsigned count = 0;

    r->state = STEP_RUNNING;
    r->since = now;
    forget_limits(e);
    for (unsigned host = 0; host < t->hosts; host++)
        count += share->ranks_on[host] > 0;
    r->hosts = xcalloc(count + 1, sizeof *r->hosts);
    for (unsigned host = 0; host < t->hosts; host++)
        if (share->ranks_on[host])
            r->hosts[r->host_count++] = (struct step_host){host + 1, share->ranks_on[host]};

    qt_slots slots = {
        .step = r->id,
        .ranks = {t->hosts, share->ranks_on},
        .numbers = {share->units[RESOURCE_SLOTS].count, share->units[RESOURCE_SLOTS].numbers},
        .devices = {share->units[RESOURCE_DEVICES].count, share->units[RESOURCE_DEVICES].numbers},
    };
    t->ops->grant(t->arg, &e->asker, r, &slots);
}

static bool could_be_met(const struct step_table *t, const struct plan *plan)
{
    unsigned *ranks_on = xcalloc(t->hosts, sizeof *ranks_on);
    bool fits = (uint64_t)plan->ranks * MAX(plan->slots_each, plan->devices_each) <= QT_SLOTS_MAX &&
                resources_could_fit(t->resources, plan, ranks_on);

    free(ranks_on);
    return fits;
}

/* Keeps E to the fittest hosts that can hold it. Returns false if the living cannot. */
static bool choose_hosts(const struct step_table *t, struct step_entry *e)
{
    for (enum host_fitness worst = HOST_FIT; worst < HOST_LOST; worst++) {
        for (unsigned host = 0; host < t->hosts; host++)
            e->usable[host] = t->fitness[host] <= worst ? e->asked[host] : 0;
        if (could_be_met(t, &e->plan))
            return true;
    }
    return false;
}

static void start_if_free(struct step_table *t, struct step_entry *e, uint64_t now)
{
    if (resources_take(t->resources, &e->plan, &e->record.share))
        start(t, e, now);
}

static void refuse(struct step_table *t, struct step_entry *e)
{
    t->ops->grant(t->arg, &e->asker, NULL, NULL);
    TAILQ_REMOVE(&t->live, e, link);
    entry_free(t, e);
}

static void place(struct step_table *t, struct step_entry *e, uint64_t now)
{
    if (choose_hosts(t, e))
        start_if_free(t, e, now);
    else
        refuse(t, e);
}

static bool is_well_formed(const struct step_table *t, const qt_take_slots *request)
{
    return request->limits.limits_len == t->hosts && request->ranks &&
           request->ranks <= QT_RANKS_MAX && request->slots_each;
}

void step_table_ask(struct step_table *t, struct asker asker, const qt_take_slots *request,
                    uint64_t now_ms)
{
    if (!is_well_formed(t, request)) {
        t->ops->grant(t->arg, &asker, NULL, NULL);
        return;
    }

    struct step_entry *e = xcalloc(1, sizeof *e);
    e->record = (struct step_record){.id = ++t->last_id,
                                     .command = xstrdup(request->command),
                                     .ranks = request->ranks,
                                     .since = now_ms};
    e->asker = asker;
    e->asked = xcalloc(t->hosts, sizeof *e->asked);
    e->usable = xcalloc(t->hosts, sizeof *e->usable);
    memcpy(e->asked, request->limits.limits_val, t->hosts * sizeof *e->asked);
    e->plan = (struct plan){
        .rule = request->rule == PLACE_ROUND_ROBIN ? PLACE_ROUND_ROBIN : PLACE_FILL_UP,
        .ranks = request->ranks,
        .hosts = request->hosts,
        .slots_each = request->slots_each,
        .devices_each = request->devices_each,
        .limits = e->usable,
    };
    TAILQ_INSERT_TAIL(&t->live, e, link);
    if (request->overlaps) {
        e->record.share.ranks_on = e->asked;
        e->asked = NULL;
        start(t, e, now_ms);
    } else {
        place(t, e, now_ms);
    }
}

static bool is_run_by(const struct step_entry *e, unsigned node, unsigned client)
{
    return e->asker.node == node && (!client || e->asker.client == client);
}

void step_table_note_wait(struct step_table *t, struct asker asker, const char *waits_for)
{
    struct step_entry *e;

    TAILQ_FOREACH (e, &t->live, link) {
        if (is_run_by(e, asker.node, asker.client)) {
            free(e->record.waits_for);
            e->record.waits_for = xstrdup(waits_for);
        }
    }
}

static void end(struct step_table *t, struct step_entry *e)
{
    TAILQ_REMOVE(&t->live, e, link);
    if (e->record.state == STEP_RUNNING)
        t->ops->left(t->arg, &e->record);
    entry_free(t, e);
}

/* TAG 0 stands for all. */
static void end_steps(struct step_table *t, unsigned node, unsigned client, unsigned tag,
                      uint64_t now_ms)
{
    bool freed = false;

    for (struct step_entry *e = TAILQ_FIRST(&t->live), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        if (is_run_by(e, node, client) && (!tag || e->asker.tag == tag)) {
            freed |= e->record.share.units[RESOURCE_SLOTS].count > 0;
            end(t, e);
        }
    }
    for (struct step_entry *e = TAILQ_FIRST(&t->live);
         freed && e && !resources_all_slots_taken(t->resources); e = TAILQ_NEXT(e, link))
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): end() took what it freed off the list
        if (e->record.state == STEP_WAITING)
            start_if_free(t, e, now_ms);
}

void step_table_client_gone(struct step_table *t, unsigned node, unsigned client, uint64_t now_ms)
{
    end_steps(t, node, client, 0, now_ms);
}

void step_table_give_back(struct step_table *t, struct asker asker, uint64_t now_ms)
{
    end_steps(t, asker.node, asker.client, asker.tag, now_ms);
}

void step_table_note_host(struct step_table *t, unsigned node, qt_host_state state, uint64_t now_ms)
{
    enum host_fitness fitness = state == QT_HOST_GONE ? HOST_LOST
                                : state == QT_HOST_UP ? HOST_FIT
                                                      : HOST_DOUBTFUL;

    if (state == QT_HOST_IDLE || state == QT_HOST_STARTING || fitness == t->fitness[node - 1])
        return;
    t->fitness[node - 1] = fitness;
    for (struct step_entry *e = TAILQ_FIRST(&t->live), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        if (e->record.state == STEP_WAITING)
            place(t, e, now_ms);
    }
}

const struct step_record *step_table_next(const struct step_table *t,
                                          const struct step_record *previous)
{
    const struct step_entry *e =
        previous ? TAILQ_NEXT((const struct step_entry *)previous, link) : TAILQ_FIRST(&t->live);

    return e ? &e->record : NULL;
}

void step_table_destroy(struct step_table *t)
{
    if (!t)
        return;
    for (struct step_entry *e = TAILQ_FIRST(&t->live), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        entry_free(t, e);
    }
    resources_destroy(t->resources);
    free(t->fitness);
    free(t);
}
