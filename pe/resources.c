#include "pe/resources.h"

#include <stdint.h>
#include <stdlib.h>

#include "lib/util/buf.h"
#include "lib/util/mem.h"

/* One kind of resource. Each array has an entry for each host. */
struct unit_pool {
    unsigned *total, *idle;
    struct buf *taken; /* a flag for each unit up to the highest that was used */
    uint64_t all_idle;
};

struct resources {
    unsigned hosts;
    struct unit_pool pools[RESOURCE_KINDS];
};

struct resources *resources_create(unsigned hosts)
{
    struct resources *r = xcalloc(1, sizeof *r);

    r->hosts = hosts;
    for (struct unit_pool *pool = r->pools; pool < r->pools + RESOURCE_KINDS; pool++) {
        pool->total = xcalloc(hosts, sizeof *pool->total);
        pool->idle = xcalloc(hosts, sizeof *pool->idle);
        pool->taken = xcalloc(hosts, sizeof *pool->taken);
    }
    return r;
}

void resources_add(struct resources *r, enum resource_kind kind, unsigned host, unsigned units)
{
    r->pools[kind].total[host] += units;
    r->pools[kind].idle[host] += units;
    r->pools[kind].all_idle += units;
}

void resources_destroy(struct resources *r)
{
    if (!r)
        return;
    for (struct unit_pool *pool = r->pools; pool < r->pools + RESOURCE_KINDS; pool++) {
        for (unsigned host = 0; host < r->hosts; host++)
            buf_free(&pool->taken[host]);
        free(pool->taken);
        free(pool->idle);
        free(pool->total);
    }
    free(r);
}

unsigned resources_hosts(const struct resources *r)
{
    return r->hosts;
}

bool resources_all_slots_taken(const struct resources *r)
{
    return !r->pools[RESOURCE_SLOTS].all_idle;
}

static const unsigned *free_units(const struct resources *r, enum resource_kind kind, bool now)
{
    return now ? r->pools[kind].idle : r->pools[kind].total;
}

/* With what is free NOW, or else with all. */
static bool fit(const struct resources *r, const struct plan *plan, bool now, unsigned *ranks_on)
{
    const unsigned *places = free_units(r, RESOURCE_PLACES, now);
    const unsigned *devices = free_units(r, RESOURCE_DEVICES, now);
    unsigned *limits = xcalloc(r->hosts, sizeof *limits);
    struct plan narrowed = *plan;

    for (unsigned host = 0; host < r->hosts; host++) {
        limits[host] = plan->limits[host];
        if (places[host] < r->pools[RESOURCE_PLACES].total[host])
            limits[host] = MIN(limits[host], places[host]);
        if (plan->devices_each)
            limits[host] = MIN(limits[host], devices[host] / plan->devices_each);
    }
    narrowed.limits = limits;

    bool fits = plan_fit(&narrowed, r->hosts, r->pools[RESOURCE_SLOTS].total,
                         free_units(r, RESOURCE_SLOTS, now), ranks_on);
    free(limits);
    return fits;
}

bool resources_could_fit(const struct resources *r, const struct plan *plan, unsigned *ranks_on)
{
    return fit(r, plan, false, ranks_on);
}

static unsigned units_on(const struct resources *r, const struct plan *plan,
                         const struct resource_share *share, enum resource_kind kind, unsigned host)
{
    if (kind == RESOURCE_DEVICES)
        return share->ranks_on[host] * plan->devices_each;
    if (kind == RESOURCE_PLACES)
        return MIN(share->ranks_on[host], r->pools[kind].total[host]);
    return plan_slots_taken(plan, share->ranks_on[host], r->pools[kind].total[host]);
}

/* The lowest free one, from FIRST on. */
static unsigned take_unit(struct unit_pool *pool, unsigned host, unsigned first)
{
    struct buf *taken = &pool->taken[host];
    unsigned number = first;

    while (number < taken->len && taken->data[number])
        number++;
    if (number == taken->len)
        buf_add(taken, "", 1);
    taken->data[number] = true;
    pool->idle[host]--;
    pool->all_idle--;
    return number;
}

static void take_kind(struct resources *r, const struct plan *plan, struct resource_share *share,
                      enum resource_kind kind)
{
    size_t each = kind == RESOURCE_DEVICES ? plan->devices_each : plan->slots_each;
    unsigned *numbers = xcalloc(plan->ranks * each + 1, sizeof *numbers);
    unsigned count = 0;

    for (unsigned host = 0; host < r->hosts; host++)
        for (unsigned i = 0, wanted = units_on(r, plan, share, kind, host); i < wanted;
             i++, count++)
            numbers[count] = take_unit(&r->pools[kind], host, i ? numbers[count - 1] : 0);
    share->units[kind].numbers = numbers;
    share->units[kind].count = count;
}

bool resources_take(struct resources *r, const struct plan *plan, struct resource_share *share)
{
    unsigned *ranks_on = xcalloc(r->hosts, sizeof *ranks_on);

    if (!fit(r, plan, true, ranks_on)) {
        free(ranks_on);
        return false;
    }
    share->ranks_on = ranks_on;
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        take_kind(r, plan, share, kind);
    return true;
}

void resources_give_back(struct resources *r, const struct plan *plan, struct resource_share *share)
{
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++) {
        struct unit_pool *pool = &r->pools[kind];
        const unsigned *number = share->units[kind].numbers;

        for (unsigned host = 0; number && host < r->hosts; host++) {
            unsigned held = units_on(r, plan, share, kind, host);

            pool->idle[host] += held;
            pool->all_idle += held;
            while (held--)
                pool->taken[host].data[*number++] = false;
        }
        free(share->units[kind].numbers);
    }
    free(share->ranks_on);
    *share = (struct resource_share){0};
}
