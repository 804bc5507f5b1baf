#include "farm/controller/packer.h"

#include <stdlib.h>

#include "farm/controller/stated_task.h"
#include "lib/util/hashmap.h"
#include "lib/util/heap.h"

enum {
    TURNOVERS = 4, /* of all slots, after which an earmark is taken to be behind a long task */
    SEARCHES_A_ROUND = 32 /* for room to earmark; each visits every running task */
};

/* The memory and the time of its tasks differ by less than half. */
struct like_tasks {
    struct hash_key key;
    struct heap tasks;
    struct task_shape largest;

    /* While the first does not fit. Serial numbers stand for times. */
    uint64_t waiter; /* its id, or 0 */
    uint64_t since;  /* tasks that were sent later have overtaken it */
    struct task_placement *earmark;
    uint64_t settled_until, patience; /* until then, no better earmark is looked for */
    bool is_seeking;
};

struct packer {
    const struct dispatch_host_list *hosts;
    unsigned slots_each;
    const struct packer_ops *ops;
    void *arg;
    struct hashmap queues;
    uint64_t count;

    struct heap round;
    uint64_t sent;
    unsigned searches_left;
    bool has_earmarked;
};

enum room_view {
    ROOM_NOW,
    ROOM_WITHOUT_OVERTAKERS,
    ROOM_EVER
};

struct room_question {
    const struct packer *packer;
    const struct farm_task *task;
    enum room_view view;
    bool lenient;
    uint64_t now;
};

static bool is_more_urgent(const void *a, const void *b)
{
    const struct farm_task *x = a;
    const struct farm_task *y = b;

    return farm_task_priority(x) != farm_task_priority(y)
               ? farm_task_priority(x) > farm_task_priority(y)
               : x->turn < y->turn;
}

static bool comes_first(const void *a, const void *b)
{
    const struct farm_task *x = heap_first(&((const struct like_tasks *)a)->tasks);
    const struct farm_task *y = heap_first(&((const struct like_tasks *)b)->tasks);
    struct host_amounts xs = {0};
    struct host_amounts ys = {0};

    task_fit_add(&xs, &x->shape, task_shape_ranks(&x->shape));
    task_fit_add(&ys, &y->shape, task_shape_ranks(&y->shape));
    if (farm_task_priority(x) != farm_task_priority(y))
        return is_more_urgent(x, y);
    if (x->need != y->need)
        return x->need > y->need;
    if (xs.gpus != ys.gpus || xs.slots != ys.slots)
        return xs.gpus != ys.gpus ? xs.gpus > ys.gpus : xs.slots > ys.slots;
    return xs.memory != ys.memory ? xs.memory > ys.memory : is_more_urgent(x, y);
}

static uint64_t magnitude(uint64_t amount)
{
    return amount ? 64 - (uint64_t)__builtin_clzll(amount) : 0;
}

static void note_largest(struct like_tasks *q, const struct task_shape *s)
{
    q->largest = (struct task_shape){s->cpus, s->gpus, s->ranks, MAX(q->largest.memory, s->memory),
                                     MAX(q->largest.time_ms, s->time_ms)};
}

void packer_add(struct packer *p, struct farm_task *t)
{
    const struct task_shape *s = &t->shape;
    struct hash_key key = {(uint64_t)s->cpus << 32 | s->gpus,
                           (uint64_t)s->ranks << 32 | magnitude(s->memory) << 16 |
                               magnitude(s->time_ms) << 8 | t->need};
    struct like_tasks *q = hashmap_get(&p->queues, key);

    if (!q) {
        q = xcalloc(1, sizeof *q);
        *q = (struct like_tasks){.key = key, .tasks.before = is_more_urgent};
        hashmap_put(&p->queues, key, q);
    }
    note_largest(q, s);
    heap_push(&q->tasks, t);
    p->count++;
}

uint64_t packer_count(const struct packer *p)
{
    return p->count;
}

static void drop_earmark(struct like_tasks *q)
{
    free(q->earmark);
    q->earmark = NULL;
}

static void remove_queue(struct packer *p, struct like_tasks *q)
{
    hashmap_remove(&p->queues, q->key);
    drop_earmark(q);
    heap_free(&q->tasks);
    free(q);
}

static bool find_spare(void *arg, const struct dispatch_host *h, struct host_amounts *spare)
{
    const struct room_question *r = arg;
    const struct packer *p = r->packer;
    struct host_amounts busy = r->view == ROOM_NOW ? task_fit_busy(h, p->slots_each) : h->older;

    *spare = task_fit_capacity(h);
    if (r->view != ROOM_EVER)
        *spare = task_fit_less(task_fit_less(*spare, busy), h->earmarked);
    return spare->places >= (r->task->need == NEED_OWN_HOST ? h->slots : 1) &&
           !(r->view == ROOM_NOW && h->is_sole) &&
           p->ops->admits(p->arg, h, r->task, r->lenient, r->now);
}

static struct task_placement *ask(struct room_question *r, enum room_view view)
{
    r->view = view;
    return task_fit_find(r->packer->hosts, &r->task->shape, find_spare, r, r->now);
}

/* A host that fails tasks is passed over only if others could take this one. */
static bool needs_lenience(struct room_question *r)
{
    const struct dispatch_host *h = TAILQ_FIRST(r->packer->hosts);

    while (h && !host_health_is_failing(h->health))
        h = TAILQ_NEXT(h, in_all);

    struct task_placement *elsewhere = h ? ask(r, ROOM_EVER) : NULL;
    bool needs = h && !elsewhere;
    free(elsewhere);
    return needs;
}

/* Returns the slots of all hosts. */
static uint64_t count_older(const struct packer *p, uint64_t since)
{
    const struct farm_task *t;
    struct dispatch_host *h;
    uint64_t slots = 0;

    TAILQ_FOREACH (h, p->hosts, in_all)
        h->older = (struct host_amounts){0};
    TAILQ_FOREACH (h, p->hosts, in_all) {
        slots += h->slots;
        for (t = TAILQ_FIRST(&h->tasks); t && t->serial <= since; t = TAILQ_NEXT(t, entry)) {
            task_fit_add_usual(&h->older, t->placement ? 0 : p->slots_each);
            for (unsigned i = 0; t->placement && i < t->placement->count; i++)
                task_fit_add(&t->placement->on[i].host->older, &t->shape,
                             t->placement->on[i].ranks);
        }
    }
    return slots;
}

/* One of the overtakers may run for days. So if the other hosts go on without it, the task starts
 * to count anew, and moves to room that comes free sooner. It waits twice as long each time. */
static void review_earmark(struct packer *p, struct like_tasks *q, struct room_question *r)
{
    for (unsigned i = 0; q->earmark && i < q->earmark->count; i++)
        if (!p->ops->admits(p->arg, q->earmark->on[i].host, r->task, r->lenient, r->now))
            drop_earmark(q);
    if (q->earmark && !q->is_seeking && p->sent > q->settled_until) {
        q->is_seeking = true;
        q->since = p->sent;
    }
    if (q->earmark && !q->is_seeking)
        return;
    p->searches_left--;

    uint64_t slots = count_older(p, q->since);
    struct task_placement *found = ask(r, ROOM_WITHOUT_OVERTAKERS);
    if (!found)
        return;
    drop_earmark(q);
    q->earmark = found;
    q->is_seeking = false;
    q->patience = MAX(2 * q->patience, TURNOVERS * slots);
    q->settled_until = p->sent + q->patience;
}

static void keep_waiting(struct packer *p, struct like_tasks *q, struct room_question *r)
{
    const struct farm_task *t = r->task;

    if (q->waiter != t->id) {
        drop_earmark(q);
        q->waiter = t->id;
        q->since = p->sent;
        q->patience = 0;
    }
    if (p->searches_left)
        review_earmark(p, q, r);
    for (unsigned i = 0; q->earmark && i < q->earmark->count; i++) {
        struct dispatch_host *h = q->earmark->on[i].host;

        task_fit_add(&h->earmarked, &t->shape, q->earmark->on[i].ranks);
        h->earmarked.places += t->need == NEED_OWN_HOST ? h->slots : 0;
        p->has_earmarked = true;
    }
}

void packer_begin_round(struct packer *p, bool thorough)
{
    struct like_tasks *q;

    for (struct dispatch_host *h = TAILQ_FIRST(p->hosts); h && p->has_earmarked;
         h = TAILQ_NEXT(h, in_all))
        h->earmarked = (struct host_amounts){0};
    p->has_earmarked = false;
    p->searches_left = thorough ? SEARCHES_A_ROUND : 0;
    if (p->count)
        HASHMAP_FOREACH (q, &p->queues)
            heap_push(&p->round, q);
}

const struct farm_task *packer_next(const struct packer *p)
{
    const struct like_tasks *q = heap_first(&p->round);

    return q ? heap_first(&q->tasks) : NULL;
}

void packer_pass(struct packer *p)
{
    heap_pop(&p->round);
}

void packer_take_turn(struct packer *p, uint64_t sent, uint64_t now)
{
    struct like_tasks *q = heap_pop(&p->round);
    struct farm_task *t = heap_first(&q->tasks);
    struct room_question r = {.packer = p, .task = t, .now = now};

    p->sent = sent;
    r.lenient = needs_lenience(&r);
    t->placement = ask(&r, ROOM_NOW);
    if (!t->placement) {
        keep_waiting(p, q, &r);
        return;
    }
    heap_pop(&q->tasks);
    p->count--;
    q->waiter = 0;
    if (q->tasks.count)
        heap_push(&p->round, q);
    else
        remove_queue(p, q);
    p->ops->start(p->arg, t, now);
}

void packer_forget_host(struct packer *p, const struct dispatch_host *h)
{
    struct like_tasks *q;

    HASHMAP_FOREACH (q, &p->queues)
        if (q->earmark && q->earmark->on[0].host->job == h->job)
            drop_earmark(q);
}

static struct heap queues_in_order(const struct packer *p)
{
    struct heap order = {.before = comes_first};
    struct like_tasks *q;

    HASHMAP_FOREACH (q, &p->queues)
        heap_push(&order, q);
    return order;
}

size_t packer_demand(const struct packer *p, struct task_demand **list)
{
    struct heap order = queues_in_order(p);
    size_t count = 0;

    *list = xcalloc(order.count + 1, sizeof **list);
    for (const struct like_tasks *q; (q = heap_pop(&order));) {
        const struct farm_task *t = heap_first(&q->tasks);

        (*list)[count++] = (struct task_demand){t->shape, t->need, q->tasks.count};
    }
    heap_free(&order);
    return count;
}

struct packer_sifting {
    struct like_tasks *queue;
    bool (*take)(void *arg, struct farm_task *t);
    void *arg;
};

static bool sift_task(void *arg, void *task)
{
    const struct packer_sifting *s = arg;
    struct farm_task *t = task;

    if (s->take(s->arg, t))
        return true;
    note_largest(s->queue, &t->shape);
    return false;
}

void packer_sift(struct packer *p, task_shape_check *check, void *check_arg,
                 bool (*take)(void *arg, struct farm_task *t), void *arg)
{
    struct heap order = queues_in_order(p);
    struct error ignored;

    for (size_t i = 0; i < order.count; i++) {
        struct like_tasks *q = order.items[i];

        if (check && check(check_arg, &q->largest, &ignored) == 0)
            continue;
        q->largest = (struct task_shape){0};
        p->count -= q->tasks.count;
        heap_sift(&q->tasks, sift_task, &(struct packer_sifting){q, take, arg});
        p->count += q->tasks.count;
        if (!q->tasks.count)
            remove_queue(p, q);
    }
    heap_free(&order);
}

struct packer *packer_new(const struct dispatch_host_list *hosts, unsigned slots_each,
                          const struct packer_ops *ops, void *arg)
{
    struct packer *p = xcalloc(1, sizeof *p);

    *p = (struct packer){.hosts = hosts,
                         .slots_each = slots_each,
                         .ops = ops,
                         .arg = arg,
                         .round.before = comes_first};
    return p;
}

static bool free_task(void *arg, struct farm_task *t)
{
    (void)arg;
    free(t);
    return true;
}

void packer_free(struct packer *p)
{
    packer_sift(p, NULL, NULL, free_task, NULL);
    hashmap_free(&p->queues);
    heap_free(&p->round);
    free(p);
}
