#include "node/leader/step_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/util/hashmap.h"

enum host_fitness {
    HOST_FIT,
    HOST_DOUBTFUL,
    HOST_LOST
};

struct step_entry {
    struct step_record record; /* first, so that a record leads to its entry */
    TAILQ_ENTRY(step_entry) link, in_waiting;
    struct asker asker, adopter;
    bool asker_has_left;
    struct plan plan;
    qt_parent parent;

    /* While it waits: each host's limit as asked for, and the plan's, which is 0 for a host that
     * it avoids. */
    unsigned *asked, *usable;

    /* Of the searches for a wait without end. */
    bool is_pinned, can_start;
};

struct step_table {
    struct resources *resources;
    unsigned hosts;
    enum host_fitness *fitness;
    TAILQ_HEAD(, step_entry) live, waiting;
    struct hashmap by_id, by_asker;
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
    TAILQ_INIT(&t->waiting);
    return t;
}

void step_table_add_devices(struct step_table *t, unsigned host, unsigned count)
{
    resources_add(t->resources, RESOURCE_DEVICES, host, count);
}

static struct step_entry *find(const struct step_table *t, unsigned id)
{
    return hashmap_get(&t->by_id, HASH_KEY(id));
}

static struct hash_key key_of(struct asker asker)
{
    return (struct hash_key){(uint64_t)asker.client << 32 | asker.tag, asker.node};
}

/* The running step in one of whose ranks E was started, or NULL. */
static struct step_entry *parent_of(const struct step_table *t, const struct step_entry *e)
{
    struct step_entry *parent = e->parent.step < e->record.id ? find(t, e->parent.step) : NULL;
    unsigned host = e->parent.node - 1;

    return parent && parent->record.state == STEP_RUNNING && host < t->hosts &&
                   e->parent.local_rank < parent->record.share.ranks_on[host]
               ? parent
               : NULL;
}

static unsigned each_of(const struct plan *plan, enum resource_kind kind)
{
    return kind == RESOURCE_SLOTS     ? plan->slots_each
           : kind == RESOURCE_DEVICES ? plan->devices_each
                                      : 0;
}

/* All that E's rank has. */
static struct resource_units lendable(const struct step_table *t, const struct step_entry *parent,
                                      const struct step_entry *e, enum resource_kind kind)
{
    return resources_of_rank(resources_on_host(t->resources, &parent->plan, &parent->record.share,
                                               kind, e->parent.node - 1),
                             each_of(&parent->plan, kind), e->parent.local_rank);
}

static bool is_lent_to_a_sibling(const struct step_table *t, const struct step_entry *e,
                                 enum resource_kind kind, unsigned number)
{
    const struct step_entry *other;

    TAILQ_FOREACH (other, &t->live, link) {
        const struct resource_share *share = &other->record.share;

        if (!share->borrowed[kind] || memcmp(&other->parent, &e->parent, sizeof e->parent) != 0)
            continue;

        struct resource_units units =
            resources_on_host(t->resources, &other->plan, share, kind, share->loan_host);
        for (unsigned i = 0; i < share->borrowed[kind]; i++)
            if (units.numbers[i] == number)
                return true;
    }
    return false;
}

/* The caller frees its numbers. */
static struct resource_loan loan_for(const struct step_table *t, const struct step_entry *parent,
                                     const struct step_entry *e)
{
    struct resource_loan loan = {.host = e->parent.node - 1};

    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++) {
        struct resource_units all = lendable(t, parent, e, kind);
        struct resource_units *spare = &loan.units[kind];

        spare->numbers = xcalloc(all.count + 1, sizeof *spare->numbers);
        for (unsigned i = 0; i < all.count; i++)
            if (!is_lent_to_a_sibling(t, e, kind, all.numbers[i]))
                spare->numbers[spare->count++] = all.numbers[i];
    }
    return loan;
}

static bool waits_inside_a_rank(const struct step_entry *e)
{
    return e->record.state == STEP_WAITING && e->parent.step;
}

/* The steps around a waiting one cannot end before it does. Pins those around ONLY; or, if that is
 * NULL, around each that is not known to be able to start. */
static void pin_ancestors(struct step_table *t, const struct step_entry *only)
{
    struct step_entry *e;

    TAILQ_FOREACH (e, &t->live, link)
        e->is_pinned = false;
    TAILQ_FOREACH (e, &t->live, link)
        if (only ? e == only : waits_inside_a_rank(e) && !e->can_start)
            for (struct step_entry *a = parent_of(t, e); a; a = parent_of(t, a))
                a->is_pinned = true;
}

/* Lowers LIMITS to what E can have without what the pinned steps keep. */
static void leave_out_pinned(const struct step_table *t, const struct step_entry *e,
                             enum resource_kind kind, unsigned *limits)
{
    unsigned each = kind == RESOURCE_SLOTS && e->plan.shares_slots ? 0 : each_of(&e->plan, kind);
    const struct step_entry *parent = parent_of(t, e);
    const struct step_entry *a;

    if (!each)
        return;

    unsigned *kept = xcalloc(t->hosts, sizeof *kept);
    TAILQ_FOREACH (a, &t->live, link)
        for (unsigned host = 0; a->is_pinned && host < t->hosts; host++)
            kept[host] += resources_owned(t->resources, &a->plan, &a->record.share, kind, host);
    for (unsigned host = 0; host < t->hosts; host++) {
        unsigned total = resources_total(t->resources, kind, host);
        unsigned lent =
            parent && host == e->parent.node - 1 ? lendable(t, parent, e, kind).count : 0;

        if (kept[host] > lent)
            limits[host] = MIN(limits[host], (total - MIN(total, kept[host] - lent)) / each);
    }
    free(kept);
}

static void forget_limits(struct step_entry *e)
{
    free(e->asked);
    free(e->usable);
    e->plan.limits = e->asked = e->usable = NULL;
}

static void entry_free(struct step_table *t, struct step_entry *e)
{
    TAILQ_REMOVE(&t->live, e, link);
    if (e->record.state == STEP_WAITING)
        TAILQ_REMOVE(&t->waiting, e, in_waiting);
    hashmap_remove(&t->by_id, HASH_KEY(e->record.id));
    hashmap_remove(&t->by_asker, key_of(e->asker));
    resources_give_back(t->resources, &e->plan, &e->record.share);
    forget_limits(e);
    free(e->record.command);
    free(e->record.hosts);
    free(e->record.waits_for);
    free(e->record.end);
    free(e);
}

static void grant(struct step_table *t, const struct step_record *r, const struct asker *to)
{
    const struct resource_share *share = &r->share;
    qt_slots slots = {
        .step = r->id,
        .within_parent = share->within_loan,
        .ranks = {t->hosts, share->ranks_on},
        .numbers = {share->units[RESOURCE_SLOTS].count, share->units[RESOURCE_SLOTS].numbers},
        .devices = {share->units[RESOURCE_DEVICES].count, share->units[RESOURCE_DEVICES].numbers},
    };

    t->ops->grant(t->arg, to, r, &slots);
}

static void start(struct step_table *t, struct step_entry *e, uint64_t now)
{
    struct step_record *r = &e->record;
    const struct resource_share *share = &r->share;
    unsigned count = 0;

    TAILQ_REMOVE(&t->waiting, e, in_waiting);
    r->state = STEP_RUNNING;
    r->since = now;
    forget_limits(e);
    for (unsigned host = 0; host < t->hosts; host++)
        count += share->ranks_on[host] > 0;
    r->hosts = xcalloc(count + 1, sizeof *r->hosts);
    for (unsigned host = 0; host < t->hosts; host++)
        if (share->ranks_on[host])
            r->hosts[r->host_count++] = (struct step_host){host + 1, share->ranks_on[host]};
    grant(t, r, &e->asker);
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
    const struct step_entry *parent = parent_of(t, e);
    struct resource_loan loan = parent ? loan_for(t, parent, e) : (struct resource_loan){0};

    if (resources_take(t->resources, &e->plan, parent ? &loan : NULL, &e->record.share))
        start(t, e, now);
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        free(loan.units[kind].numbers);
}

static void refuse(struct step_table *t, struct step_entry *e, bool waits_for_itself)
{
    t->ops->refuse(t->arg, &e->asker, waits_for_itself);
    entry_free(t, e);
}

static bool fits_beside_pinned(const struct step_table *t, const struct step_entry *e)
{
    unsigned *limits = xcalloc(t->hosts, sizeof *limits);
    struct plan plan = e->plan;

    plan.limits = memcpy(limits, e->usable, t->hosts * sizeof *limits);
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        leave_out_pinned(t, e, kind, limits);

    bool fits = could_be_met(t, &plan);
    free(limits);
    return fits;
}

/* Steps that wait inside ranks may each need what another's rank holds. Returns whether there is an
 * order in which WAITING gets its turn. */
static bool gets_its_turn(struct step_table *t, const struct step_entry *waiting)
{
    struct step_entry *e;

    TAILQ_FOREACH (e, &t->live, link)
        e->can_start = false;
    for (bool found = true; found;) {
        pin_ancestors(t, NULL);
        if (fits_beside_pinned(t, waiting))
            return true;
        found = false;
        TAILQ_FOREACH (e, &t->live, link)
            if (waits_inside_a_rank(e) && !e->can_start && fits_beside_pinned(t, e))
                found = e->can_start = true;
    }
    return false;
}

static void place(struct step_table *t, struct step_entry *e, uint64_t now)
{
    const struct step_entry *parent = parent_of(t, e);
    bool fits_the_job = choose_hosts(t, e);

    if (parent)
        pin_ancestors(t, e);
    for (enum resource_kind kind = 0; parent && kind < RESOURCE_KINDS; kind++)
        leave_out_pinned(t, e, kind, e->asked);
    if (!fits_the_job || (parent && !choose_hosts(t, e))) {
        refuse(t, e, fits_the_job);
        return;
    }
    start_if_free(t, e, now);
    if (waits_inside_a_rank(e) && !gets_its_turn(t, e))
        refuse(t, e, true);
}

static bool is_well_formed(const struct step_table *t, const qt_take_slots *request)
{
    return request->limits.limits_len == t->hosts && request->ranks &&
           request->ranks <= QT_RANKS_MAX && request->slots_each;
}

static void adopt(struct step_table *t, struct asker asker, const qt_take_slots *request)
{
    struct step_entry *e = find(t, request->adopts);

    if (!e || !e->record.of_farm || e->record.state != STEP_RUNNING || e->record.is_adopted ||
        e->plan.ranks != request->ranks || e->plan.slots_each != request->slots_each ||
        e->plan.devices_each != request->devices_each) {
        t->ops->refuse(t->arg, &asker, false);
        return;
    }
    e->adopter = asker;
    e->record.is_adopted = true;
    grant(t, &e->record, &asker);
}

void step_table_ask(struct step_table *t, struct asker asker, const qt_take_slots *request,
                    uint64_t now_ms)
{
    if (!is_well_formed(t, request)) {
        t->ops->refuse(t->arg, &asker, false);
        return;
    }
    if (request->adopts) {
        adopt(t, asker, request);
        return;
    }

    struct step_entry *e = xcalloc(1, sizeof *e);
    e->record = (struct step_record){.id = ++t->last_id,
                                     .command = xstrdup(request->command),
                                     .ranks = request->ranks,
                                     .since = now_ms,
                                     .spawned_by = request->spawned_by,
                                     .of_guest = asker.client & QT_GUEST,
                                     .writes_files = request->writes_files,
                                     .of_farm = request->for_farm};
    e->asker = asker;
    e->parent = request->parent;
    e->asked = xcalloc(t->hosts, sizeof *e->asked);
    e->usable = xcalloc(t->hosts, sizeof *e->usable);
    memcpy(e->asked, request->limits.limits_val, t->hosts * sizeof *e->asked);
    e->plan = (struct plan){
        .rule = request->rule == PLACE_ROUND_ROBIN ? PLACE_ROUND_ROBIN : PLACE_FILL_UP,
        .ranks = request->ranks,
        .hosts = request->hosts,
        .slots_each = request->slots_each,
        .devices_each = request->devices_each,
        .shares_slots = request->shares_slots,
        .limits = e->usable,
    };
    TAILQ_INSERT_TAIL(&t->live, e, link);
    TAILQ_INSERT_TAIL(&t->waiting, e, in_waiting);
    hashmap_put(&t->by_id, HASH_KEY(e->record.id), e);
    hashmap_put(&t->by_asker, key_of(asker), e);
    if (request->overlaps) {
        e->record.share.ranks_on = e->asked;
        e->asked = NULL;
        start(t, e, now_ms);
    } else {
        place(t, e, now_ms);
    }
}

void step_table_note_wait(struct step_table *t, struct asker asker, const char *waits_for)
{
    struct step_entry *e;

    TAILQ_FOREACH (e, &t->live, link) {
        if (asker_is_among(e->record.is_adopted ? &e->adopter : &e->asker, asker.node,
                           asker.client)) {
            free(e->record.waits_for);
            e->record.waits_for = xstrdup(waits_for);
        }
    }
}

bool step_table_note_end(struct step_table *t, unsigned id, const char *end)
{
    struct step_entry *e = find(t, id);

    if (!e || !e->record.of_farm)
        return false;
    free(e->record.end);
    e->record.end = xstrdup(end);
    return true;
}

/* Returns whether that has freed anything. */
static bool end_if_left(struct step_table *t, struct step_entry *e)
{
    const struct resource_units *units = e->record.share.units;
    bool holds = units[RESOURCE_SLOTS].count || units[RESOURCE_DEVICES].count;

    if (!e->asker_has_left || e->record.is_adopted)
        return false;
    if (e->record.state == STEP_RUNNING)
        t->ops->left(t->arg, &e->record);
    entry_free(t, e);
    return holds;
}

static void start_waiting(struct step_table *t, uint64_t now_ms)
{
    for (struct step_entry *e = TAILQ_FIRST(&t->waiting), *next; e; e = next) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what was freed is off the list
        next = TAILQ_NEXT(e, in_waiting);
        if (e->parent.step || e->plan.shares_slots || !resources_all_slots_taken(t->resources))
            start_if_free(t, e, now_ms);
    }
}

void step_table_client_gone(struct step_table *t, unsigned node, unsigned client, uint64_t now_ms)
{
    bool freed = false;

    for (struct step_entry *e = TAILQ_FIRST(&t->live), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        e->asker_has_left |= asker_is_among(&e->asker, node, client);
        e->record.is_adopted &= !asker_is_among(&e->adopter, node, client);
        freed |= end_if_left(t, e);
    }
    if (freed)
        start_waiting(t, now_ms);
}

void step_table_give_back(struct step_table *t, struct asker asker, uint64_t now_ms)
{
    struct step_entry *e = hashmap_get(&t->by_asker, key_of(asker));

    if (!e)
        return;
    e->asker_has_left = true;
    if (end_if_left(t, e))
        start_waiting(t, now_ms);
}

void step_table_note_host(struct step_table *t, unsigned node, qt_host_state state, uint64_t now_ms)
{
    enum host_fitness fitness = state == QT_HOST_GONE ? HOST_LOST
                                : state == QT_HOST_UP ? HOST_FIT
                                                      : HOST_DOUBTFUL;

    if (state == QT_HOST_IDLE || state == QT_HOST_STARTING || fitness == t->fitness[node - 1])
        return;
    t->fitness[node - 1] = fitness;
    for (struct step_entry *e = TAILQ_FIRST(&t->waiting), *next; e; e = next) {
        next = TAILQ_NEXT(e, in_waiting);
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

const struct step_record *step_table_find(const struct step_table *t, unsigned id)
{
    const struct step_entry *e = find(t, id);

    return e ? &e->record : NULL;
}

unsigned step_table_last_id(const struct step_table *t)
{
    return t->last_id;
}

void step_table_destroy(struct step_table *t)
{
    if (!t)
        return;
    for (struct step_entry *e = TAILQ_FIRST(&t->live), *next; e; e = next) {
        next = TAILQ_NEXT(e, link);
        entry_free(t, e);
    }
    hashmap_free(&t->by_id);
    hashmap_free(&t->by_asker);
    resources_destroy(t->resources);
    free(t->fitness);
    free(t);
}
