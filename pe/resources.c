#include "pe/resources.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/buf.h"
#include "lib/util/mem.h"

/* One kind of resource. Each array has an entry for each host. */
struct unit_pool {
    unsigned *total, *idle;
    struct buf *taken; /* an unsigned for each unit up to the highest that was used: its holders */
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

unsigned resources_total(const struct resources *r, enum resource_kind kind, unsigned host)
{
    return r->pools[kind].total[host];
}

/* What is free NOW, with LOAN; or else all. The caller frees it. */
static unsigned *free_units(const struct resources *r, enum resource_kind kind, bool now,
                            const struct resource_loan *loan)
{
    const struct unit_pool *pool = &r->pools[kind];
    unsigned *units = xcalloc(r->hosts, sizeof *units);

    memcpy(units, now ? pool->idle : pool->total, r->hosts * sizeof *units);
    if (now && loan)
        units[loan->host] += loan->units[kind].count;
    return units;
}

/* A borrower's ranks run in the place of the rank that lends. */
static bool needs(const struct plan *plan, enum resource_kind kind, bool borrows)
{
    return kind == RESOURCE_DEVICES ||
           (!plan->shares_slots && (kind == RESOURCE_SLOTS || !borrows));
}

static bool fit(const struct resources *r, const struct plan *plan, bool now,
                const struct resource_loan *loan, unsigned *ranks_on)
{
    unsigned *units[RESOURCE_KINDS];
    unsigned *limits = xcalloc(r->hosts, sizeof *limits);
    struct plan narrowed = *plan;

    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        units[kind] = free_units(r, kind, now && needs(plan, kind, loan), loan);
    for (unsigned host = 0; host < r->hosts; host++) {
        limits[host] = plan->limits[host];
        if (units[RESOURCE_PLACES][host] < r->pools[RESOURCE_PLACES].total[host])
            limits[host] = MIN(limits[host], units[RESOURCE_PLACES][host]);
        if (plan->devices_each)
            limits[host] = MIN(limits[host], units[RESOURCE_DEVICES][host] / plan->devices_each);
    }
    narrowed.limits = limits;

    bool fits = plan_fit(&narrowed, r->hosts, r->pools[RESOURCE_SLOTS].total, units[RESOURCE_SLOTS],
                         ranks_on);
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        free(units[kind]);
    free(limits);
    return fits;
}

bool resources_fit_in_loan(const struct plan *plan, const struct resource_loan *loan)
{
    uint64_t ranks = plan->ranks;

    return loan && plan->hosts <= 1 && ranks <= plan->limits[loan->host] &&
           (plan->shares_slots || ranks * plan->slots_each <= loan->units[RESOURCE_SLOTS].count) &&
           ranks * plan->devices_each <= loan->units[RESOURCE_DEVICES].count;
}

bool resources_could_fit(const struct resources *r, const struct plan *plan, unsigned *ranks_on)
{
    return fit(r, plan, false, NULL, ranks_on);
}

/* If it takes that kind at all. */
static unsigned units_on(const struct resources *r, const struct plan *plan,
                         const struct resource_share *share, enum resource_kind kind, unsigned host)
{
    if (!share->units[kind].numbers)
        return 0;
    if (kind == RESOURCE_DEVICES)
        return share->ranks_on[host] * plan->devices_each;
    if (kind == RESOURCE_PLACES)
        return MIN(share->ranks_on[host], r->pools[kind].total[host]);
    return plan_slots_taken(plan, share->ranks_on[host], r->pools[kind].total[host]);
}

static unsigned *holders_of(struct unit_pool *pool, unsigned host, unsigned number)
{
    struct buf *taken = &pool->taken[host];

    while (number >= taken->len / sizeof(unsigned))
        buf_add(taken, &(unsigned){0}, sizeof(unsigned));
    return (unsigned *)(void *)taken->data + number;
}

static void add_holder(struct unit_pool *pool, unsigned host, unsigned number)
{
    bool was_free = !(*holders_of(pool, host, number))++;

    pool->idle[host] -= was_free;
    pool->all_idle -= was_free;
}

static void take_kind(struct resources *r, const struct plan *plan,
                      const struct resource_loan *loan, struct resource_share *share,
                      enum resource_kind kind)
{
    size_t each = kind == RESOURCE_DEVICES ? plan->devices_each : plan->slots_each;
    struct resource_units *units = &share->units[kind];
    struct unit_pool *pool = &r->pools[kind];

    units->numbers = xcalloc(plan->ranks * each + 1, sizeof *units->numbers);
    for (unsigned host = 0; host < r->hosts; host++) {
        unsigned wanted = units_on(r, plan, share, kind, host);
        unsigned lent = loan && loan->host == host ? MIN(loan->units[kind].count, wanted) : 0;

        share->borrowed[kind] += lent;
        for (unsigned i = 0, lowest = 0; i < wanted; i++) {
            while (i >= lent && *holders_of(pool, host, lowest))
                lowest++;
            units->numbers[units->count] = i < lent ? loan->units[kind].numbers[i] : lowest;
            add_holder(pool, host, units->numbers[units->count++]);
        }
    }
}

bool resources_take(struct resources *r, const struct plan *plan, const struct resource_loan *loan,
                    struct resource_share *share)
{
    unsigned *ranks_on = xcalloc(r->hosts, sizeof *ranks_on);
    bool within_loan = resources_fit_in_loan(plan, loan);

    if (within_loan) {
        ranks_on[loan->host] = plan->ranks;
    } else if (!fit(r, plan, true, loan, ranks_on)) {
        free(ranks_on);
        return false;
    }
    *share = (struct resource_share){
        .ranks_on = ranks_on, .loan_host = loan ? loan->host : 0, .within_loan = within_loan};
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++)
        if (needs(plan, kind, loan))
            take_kind(r, plan, loan, share, kind);
    return true;
}

struct resource_units resources_on_host(const struct resources *r, const struct plan *plan,
                                        const struct resource_share *share, enum resource_kind kind,
                                        unsigned host)
{
    struct resource_units units = {share->units[kind].numbers,
                                   units_on(r, plan, share, kind, host)};

    for (unsigned before = 0; units.count && before < host; before++)
        units.numbers += units_on(r, plan, share, kind, before);
    return units;
}

/* Ranks that outnumber the units have them in turn. */
struct resource_units resources_of_rank(struct resource_units on_host, unsigned each,
                                        unsigned local_rank)
{
    if (!on_host.count)
        return on_host;

    unsigned first = (unsigned)((uint64_t)local_rank * each % on_host.count);
    return (struct resource_units){on_host.numbers + first, MIN(each, on_host.count - first)};
}

unsigned resources_owned(const struct resources *r, const struct plan *plan,
                         const struct resource_share *share, enum resource_kind kind, unsigned host)
{
    return units_on(r, plan, share, kind, host) -
           (host == share->loan_host ? share->borrowed[kind] : 0);
}

void resources_give_back(struct resources *r, const struct plan *plan, struct resource_share *share)
{
    for (enum resource_kind kind = 0; kind < RESOURCE_KINDS; kind++) {
        struct unit_pool *pool = &r->pools[kind];
        const unsigned *number = share->units[kind].numbers;

        for (unsigned host = 0; number && host < r->hosts; host++) {
            for (unsigned held = units_on(r, plan, share, kind, host); held; held--) {
                bool is_free = !--*holders_of(pool, host, *number++);

                pool->idle[host] += is_free;
                pool->all_idle += is_free;
            }
        }
        free(share->units[kind].numbers);
    }
    free(share->ranks_on);
    *share = (struct resource_share){0};
}
