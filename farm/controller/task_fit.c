#include "farm/controller/task_fit.h"

#include "lib/wire/proto.h"

enum {
    TAKEN_MS = 3000 /* for so long, a host on which other steps were in the way comes last */
};

struct host_amounts task_fit_capacity(const struct dispatch_host *h)
{
    return (struct host_amounts){MAX(h->slots, h->cpus), h->gpus,
                                 h->memory ? h->memory : UINT64_MAX, h->slots};
}

struct host_amounts task_fit_hoped_for(const struct dispatch_host *h)
{
    struct host_amounts all = task_fit_capacity(h);

    all.gpus = h->has_told_gpus ? all.gpus : UINT64_MAX;
    return all;
}

struct host_amounts task_fit_busy(const struct dispatch_host *h, unsigned slots_each)
{
    struct host_amounts busy = h->placed;

    task_fit_add_usual(&busy, (uint64_t)h->usual * slots_each);
    return busy;
}

struct host_amounts task_fit_less(struct host_amounts a, struct host_amounts b)
{
    return (struct host_amounts){a.slots - MIN(a.slots, b.slots), a.gpus - MIN(a.gpus, b.gpus),
                                 a.memory - MIN(a.memory, b.memory),
                                 a.places - MIN(a.places, b.places)};
}

void task_fit_add_usual(struct host_amounts *sum, uint64_t slots)
{
    sum->slots += slots;
    sum->places += slots;
}

void task_fit_add(struct host_amounts *sum, const struct task_shape *s, int64_t ranks)
{
    sum->places += ranks;
    sum->slots += (uint64_t)s->cpus * ranks;
    sum->gpus += (uint64_t)s->gpus * ranks;
    sum->memory += s->memory * ranks;
}

uint64_t task_fit_ranks(const struct task_shape *s, struct host_amounts spare)
{
    uint64_t ranks = MIN(spare.slots / s->cpus, MIN(spare.places, QT_TASKS_MAX));

    if (s->gpus)
        ranks = MIN(ranks, spare.gpus / s->gpus);
    return s->memory ? MIN(ranks, spare.memory / s->memory) : ranks;
}

struct fit_search {
    const struct task_shape *shape;
    host_spare *spare;
    void *arg;
    uint64_t now;
};

struct fit_candidate {
    struct dispatch_host *host;
    uint64_t ranks;
    uint64_t cost[4]; /* the first counts the most */
};

static struct fit_candidate consider(const struct fit_search *s, struct dispatch_host *h)
{
    struct host_amounts spare;
    bool was_taken = h->taken_at && s->now - h->taken_at < TAKEN_MS;

    if (!s->spare(s->arg, h, &spare))
        return (struct fit_candidate){.host = h};
    return (struct fit_candidate){h,
                                  task_fit_ranks(s->shape, spare),
                                  {was_taken ? h->taken_at : 0, spare.gpus, spare.slots, h->count}};
}

static bool is_better(const struct fit_candidate *a, const struct fit_candidate *b)
{
    for (size_t i = 0; b->host && i < COUNT_OF(a->cost); i++)
        if (a->cost[i] != b->cost[i])
            return a->cost[i] < b->cost[i];
    return !b->host;
}

static struct task_placement *placement_new(unsigned hosts)
{
    return xcalloc(1, sizeof(struct task_placement) + hosts * sizeof(struct placed_ranks));
}

/* From FIRST on, HOSTS have room, which is enough. Those that were taken are the last resort. */
static struct task_placement *fill_up(const struct fit_search *s, struct dispatch_host *first,
                                      unsigned hosts)
{
    struct task_placement *p = placement_new(hosts);
    unsigned left = task_shape_ranks(s->shape);

    for (int taken = 0; taken < 2; taken++) {
        for (struct dispatch_host *h = first; left && h && h->job == first->job;
             h = TAILQ_NEXT(h, in_all)) {
            struct fit_candidate c = consider(s, h);

            if (c.ranks && !c.cost[0] == !taken) {
                p->on[p->count++] = (struct placed_ranks){h, (unsigned)MIN(c.ranks, left)};
                left -= (unsigned)MIN(c.ranks, left);
            }
        }
    }
    return p;
}

struct task_placement *task_fit_find(const struct dispatch_host_list *hosts,
                                     const struct task_shape *s, host_spare *spare, void *arg,
                                     uint64_t now)
{
    const struct fit_search search = {s, spare, arg, now};
    unsigned wanted = task_shape_ranks(s);
    struct fit_candidate best = {0};
    struct fit_candidate job = {0}; /* its first host, and the ranks on all so far */
    struct dispatch_host *roomy_job = NULL;
    struct dispatch_host *h;
    unsigned count = 0;

    TAILQ_FOREACH (h, hosts, in_all) {
        struct fit_candidate c = consider(&search, h);

        if (!job.host || job.host->job != h->job)
            job = (struct fit_candidate){.host = h};
        job.ranks += c.ranks;
        count += c.ranks > 0;
        if (c.ranks >= wanted && is_better(&c, &best))
            best = c;
        if (job.ranks >= wanted && !roomy_job)
            roomy_job = job.host;
    }
    if (!best.host || (best.cost[0] && wanted > 1))
        return roomy_job ? fill_up(&search, roomy_job, count) : NULL;

    struct task_placement *p = placement_new(1);
    p->on[p->count++] = (struct placed_ranks){best.host, wanted};
    return p;
}
