#include "node/leader/slots.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "pe/plan.h"

enum host_health {
    SOUND,
    DOUBTFUL,
    LOST
};

struct claim {
    TAILQ_ENTRY(claim) entry;
    struct asker asker;
    struct plan plan;
    unsigned *limits; /* as asked for; the plan's are 0 for hosts that it avoids */
    unsigned *usable;
    unsigned *ranks_on, *numbers; /* as in qt_slots; NULL while it waits */
};

struct slots {
    unsigned hosts;
    unsigned *total, *idle;
    enum host_health *health;
    struct buf *taken; /* for each host, a flag for each slot up to the highest that was used */
    uint64_t all_idle;
    TAILQ_HEAD(, claim) claims;
    void (*grant)(void *arg, const struct asker *to, const qt_slots *slots);
    void *arg;
};

struct slots *slots_new(const struct allocation *a,
                        void (*grant)(void *arg, const struct asker *to, const qt_slots *slots),
                        void *arg)
{
    struct slots *s = xcalloc(1, sizeof *s);

    *s = (struct slots){.hosts = allocation_hosts(a), .grant = grant, .arg = arg};
    s->total = xcalloc(s->hosts, sizeof *s->total);
    s->idle = xcalloc(s->hosts, sizeof *s->idle);
    s->health = xcalloc(s->hosts, sizeof *s->health);
    s->taken = xcalloc(s->hosts, sizeof *s->taken);
    for (unsigned host = 0; host < s->hosts; host++)
        s->all_idle += s->idle[host] = s->total[host] = allocation_slots(a, host);
    TAILQ_INIT(&s->claims);
    return s;
}

/* The lowest free one, from FIRST on. */
static unsigned take_one(struct slots *s, unsigned host, unsigned first)
{
    struct buf *taken = &s->taken[host];
    unsigned number = first;

    while (number < taken->len && taken->data[number])
        number++;
    if (number == taken->len)
        buf_add(taken, "", 1);
    taken->data[number] = true;
    s->idle[host]--;
    s->all_idle--;
    return number;
}

static void try_to_grant(struct slots *s, struct claim *c)
{
    unsigned *ranks_on = xcalloc(s->hosts, sizeof *ranks_on);
    unsigned count = 0;

    if (!plan_fit(&c->plan, s->hosts, s->total, s->idle, ranks_on)) {
        free(ranks_on);
        return;
    }
    c->ranks_on = ranks_on;
    c->numbers = xcalloc(c->plan.ranks, c->plan.slots_each * sizeof *c->numbers);
    for (unsigned host = 0; host < s->hosts; host++) {
        unsigned wanted = plan_slots_taken(&c->plan, ranks_on[host], s->total[host]);

        for (unsigned i = 0; i < wanted; i++, count++)
            c->numbers[count] = take_one(s, host, i ? c->numbers[count - 1] : 0);
    }
    s->grant(s->arg, &c->asker, &(qt_slots){{s->hosts, ranks_on}, {count, c->numbers}});
}

static void claim_free(struct claim *c)
{
    free(c->numbers);
    free(c->ranks_on);
    free(c->limits);
    free(c->usable);
    free(c);
}

static void drop(struct slots *s, struct claim *c)
{
    const unsigned *number = c->numbers;

    for (unsigned host = 0; c->ranks_on && host < s->hosts; host++) {
        unsigned held = plan_slots_taken(&c->plan, c->ranks_on[host], s->total[host]);

        s->idle[host] += held;
        s->all_idle += held;
        while (held--)
            s->taken[host].data[*number++] = false;
    }
    TAILQ_REMOVE(&s->claims, c, entry);
    claim_free(c);
}

static bool could_be_met(const struct slots *s, const struct plan *plan)
{
    unsigned *ranks_on = xcalloc(s->hosts, sizeof *ranks_on);
    bool fits = plan->ranks && plan->ranks <= QT_RANKS_MAX && plan->slots_each &&
                (uint64_t)plan->ranks * plan->slots_each <= QT_SLOTS_MAX &&
                plan_fit(plan, s->hosts, s->total, s->total, ranks_on);

    free(ranks_on);
    return fits;
}

/* Keeps C to the soundest hosts that can hold it. Returns false if the living cannot. */
static bool choose_hosts(const struct slots *s, struct claim *c)
{
    for (enum host_health worst = SOUND; worst < LOST; worst++) {
        for (unsigned host = 0; host < s->hosts; host++)
            c->usable[host] = s->health[host] <= worst ? c->limits[host] : 0;
        if (could_be_met(s, &c->plan))
            return true;
    }
    return false;
}

void slots_note_host(struct slots *s, unsigned node, qt_host_state state)
{
    enum host_health *health = &s->health[node - 1];
    enum host_health now = state == QT_HOST_GONE ? LOST : state == QT_HOST_UP ? SOUND : DOUBTFUL;

    if (state == QT_HOST_IDLE || state == QT_HOST_STARTING || now == *health)
        return;
    *health = now;
    for (struct claim *c = TAILQ_FIRST(&s->claims), *next; c; c = next) {
        next = TAILQ_NEXT(c, entry);
        if (c->ranks_on)
            continue;
        if (choose_hosts(s, c)) {
            try_to_grant(s, c);
        } else {
            s->grant(s->arg, &c->asker, NULL);
            drop(s, c);
        }
    }
}

bool slots_take(struct slots *s, struct asker asker, const qt_take_slots *request)
{
    struct plan plan = {
        .rule = request->rule == PLACE_ROUND_ROBIN ? PLACE_ROUND_ROBIN : PLACE_FILL_UP,
        .ranks = request->ranks,
        .hosts = request->hosts,
        .slots_each = request->slots_each,
    };

    if (request->limits.limits_len != s->hosts)
        return false;

    struct claim *c = xcalloc(1, sizeof *c);
    *c = (struct claim){.asker = asker, .plan = plan};
    c->plan.limits = c->usable = xcalloc(s->hosts, sizeof *c->usable);
    c->limits = xcalloc(s->hosts, sizeof *c->limits);
    memcpy(c->limits, request->limits.limits_val, s->hosts * sizeof *c->limits);
    if (!choose_hosts(s, c)) {
        claim_free(c);
        return false;
    }
    TAILQ_INSERT_TAIL(&s->claims, c, entry);
    try_to_grant(s, c);
    return true;
}

void slots_release(struct slots *s, unsigned node, unsigned client)
{
    uint64_t idle_before = s->all_idle;

    for (struct claim *c = TAILQ_FIRST(&s->claims), *next; c; c = next) {
        next = TAILQ_NEXT(c, entry);
        if (c->asker.node == node && (!client || c->asker.client == client))
            drop(s, c);
    }
    if (s->all_idle == idle_before)
        return;
    for (struct claim *c = TAILQ_FIRST(&s->claims); c && s->all_idle; c = TAILQ_NEXT(c, entry))
        if (!c->ranks_on)
            try_to_grant(s, c);
}

void slots_free(struct slots *s)
{
    if (!s)
        return;
    for (struct claim *c = TAILQ_FIRST(&s->claims), *next; c; c = next) {
        next = TAILQ_NEXT(c, entry);
        drop(s, c);
    }
    for (unsigned host = 0; host < s->hosts; host++)
        buf_free(&s->taken[host]);
    free(s->taken);
    free(s->health);
    free(s->idle);
    free(s->total);
    free(s);
}
