#include "farm/blocks/refusals.h"

enum {
    REFUSAL_MS = 600000
};

const struct error *refusals_find(const struct refusals *r, const struct block_need *need,
                                  uint64_t now)
{
    for (const struct refusal *e = r->refused; e < r->refused + REFUSALS_KEPT; e++)
        if (now < e->until && block_need_covers(need, &e->need))
            return &e->why;
    return NULL;
}

bool refusals_any(const struct refusals *r, uint64_t now)
{
    for (const struct refusal *e = r->refused; e < r->refused + REFUSALS_KEPT; e++)
        if (now < e->until)
            return true;
    return false;
}

static struct refusal *take_entry(struct refusals *r, const struct block_need *need)
{
    struct refusal *e = &r->refused[r->next_refused++ % REFUSALS_KEPT];

    *e = (struct refusal){.need = *need};
    return e;
}

void refusals_add(struct refusals *r, const struct block_need *need, const char *why, uint64_t now)
{
    struct refusal *e = take_entry(r, need);

    e->until = now + REFUSAL_MS;
    error_set(&e->why, "%s", why);
}

/* Tasks that differ a little in memory or time must not each cost their own blocks. */
static bool is_like(const struct block_need *a, const struct block_need *b)
{
    return a->ranks == b->ranks && a->cpus == b->cpus && a->gpus == b->gpus &&
           !a->memory == !b->memory && !a->time_ms == !b->time_ms;
}

void refusals_add_misfit(struct refusals *r, const struct block_need *need, const char *why,
                         uint64_t now)
{
    struct refusal *e = r->refused;

    while (e < r->refused + REFUSALS_KEPT && !(e->misfits && is_like(&e->need, need)))
        e++;
    if (e == r->refused + REFUSALS_KEPT)
        e = take_entry(r, need);
    e->need = *need;
    if (++e->misfits < MISFITS_MAX)
        return;
    e->until = now + REFUSAL_MS;
    error_set(&e->why, "%u blocks in a row did not fit; %s", e->misfits, why);
}

void refusals_forgive(struct refusals *r, const struct block_need *need)
{
    for (struct refusal *e = r->refused; e < r->refused + REFUSALS_KEPT; e++)
        if (e->misfits && block_need_covers(need, &e->need))
            *e = (struct refusal){0};
}

void refusals_add_grant(struct refusals *r, const struct block_need *need)
{
    if (!refusals_has_grant(r, need))
        r->granted[r->next_granted++ % REFUSALS_KEPT] = *need;
}

bool refusals_has_grant(const struct refusals *r, const struct block_need *need)
{
    for (size_t i = 0; i < REFUSALS_KEPT; i++)
        if (block_need_covers(&r->granted[i], need))
            return true;
    return false;
}

int refusals_explain(const struct task_shape *s, const char *why, struct error *err)
{
    struct buf shape = {0};

    task_shape_describe(s, &shape);
    error_set(err, "it needs %s, which no block can give: %s", buf_str(&shape), why);
    buf_free(&shape);
    return -1;
}
