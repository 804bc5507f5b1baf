#include "node/agent/rank_memory.h"

#include <stdlib.h>
#include <sys/queue.h>

struct watched_rank {
    LIST_ENTRY(watched_rank) entry;
    const struct watched_rank_ops *ops;
    void *arg;
    size_t place; /* in the present look, from 1; 0 if it came later */
};

struct rank_memory {
    struct loop *loop;
    LIST_HEAD(, watched_rank) ranks;
    struct timer *timer;
    struct work *work;
    bool is_due;
};

/* It may outlive the rest. */
struct rank_memory_look {
    struct rank_memory *all;
    struct buf uses; /* of struct memory_use */
    size_t count;
    unsigned rest_ms;
};

static void look(void *arg)
{
    struct rank_memory_look *l = arg;

    l->rest_ms = memory_limit_look((void *)l->uses.data, l->count);
}

static void looked(void *arg, bool wanted)
{
    struct rank_memory_look *l = arg;
    const struct memory_use *uses = (void *)l->uses.data;
    struct watched_rank *w;

    if (wanted) {
        l->all->work = NULL;
        timer_in(l->all->timer, l->rest_ms);
        LIST_FOREACH (w, &l->all->ranks, entry)
            if (w->place)
                w->ops->seen(w->arg, &uses[w->place - 1]);
    }
    buf_free(&l->uses);
    free(l);
}

static void on_timer(void *arg)
{
    struct rank_memory *m = arg;
    struct watched_rank *w;

    m->is_due = !LIST_EMPTY(&m->ranks);
    if (!m->is_due)
        return;

    struct rank_memory_look *l = xcalloc(1, sizeof *l);
    l->all = m;
    LIST_FOREACH (w, &m->ranks, entry) {
        struct memory_use use = w->ops->describe(w->arg);

        buf_add(&l->uses, &use, sizeof use);
        w->place = ++l->count;
    }
    m->work = loop_offload(m->loop, look, looked, l);
}

struct watched_rank *rank_memory_watch(struct rank_memory *m, const struct watched_rank_ops *ops,
                                       void *arg)
{
    struct watched_rank *w = xcalloc(1, sizeof *w);

    *w = (struct watched_rank){.ops = ops, .arg = arg};
    LIST_INSERT_HEAD(&m->ranks, w, entry);
    if (!m->is_due)
        timer_in(m->timer, MEMORY_LIMIT_LOOK_MS);
    m->is_due = true;
    return w;
}

void rank_memory_forget(struct watched_rank *w)
{
    if (w)
        LIST_REMOVE(w, entry);
    free(w);
}

struct rank_memory *rank_memory_new(struct loop *loop)
{
    struct rank_memory *m = xcalloc(1, sizeof *m);

    m->loop = loop;
    m->timer = timer_new(loop, on_timer, m);
    return m;
}

void rank_memory_free(struct rank_memory *m)
{
    work_abandon(m->work);
    timer_free(m->timer);
    free(m);
}
