#include "lib/tree/peers.h"

#include <stdlib.h>

void peers_init(struct peers *all, unsigned expected)
{
    all->bucket_count = expected;
    all->buckets = xcalloc(expected, sizeof *all->buckets);
    TAILQ_INIT(&all->active);
}

void peers_free(struct peers *all)
{
    for (unsigned i = 0; i < all->bucket_count; i++) {
        for (struct peer *p = SLIST_FIRST(&all->buckets[i]), *next; p; p = next) {
            next = SLIST_NEXT(p, in_bucket);
            channel_free(&p->channel);
            buf_free(&p->in);
            free(p);
        }
    }
    free(all->buckets);
}

struct peer *peers_find(const struct peers *all, unsigned node)
{
    struct peer *p;

    SLIST_FOREACH (p, &all->buckets[node % all->bucket_count], in_bucket)
        if (p->node == node)
            return p;
    return NULL;
}

struct peer *peers_wake(struct peers *all, unsigned node)
{
    struct peer *p = peers_find(all, node);

    if (!p) {
        p = xcalloc(1, sizeof *p);
        p->node = node;
        channel_init(&p->channel);
        SLIST_INSERT_HEAD(&all->buckets[node % all->bucket_count], p, in_bucket);
    }
    if (!p->active)
        TAILQ_INSERT_TAIL(&all->active, p, in_active);
    p->active = true;
    return p;
}

void peers_rest(struct peers *all, struct peer *p)
{
    TAILQ_REMOVE(&all->active, p, in_active);
    p->active = false;
}

void peers_replay(struct peers *all, unsigned node)
{
    if (peers_find(all, node))
        channel_replay(&peers_wake(all, node)->channel);
}

void peers_replay_from(struct peers *all, unsigned first)
{
    struct peer *p;

    for (unsigned i = 0; i < all->bucket_count; i++)
        SLIST_FOREACH (p, &all->buckets[i], in_bucket)
            if (p->node >= first)
                peers_replay(all, p->node);
}

void peers_trim(struct peers *all)
{
    struct peer *p;

    for (unsigned i = 0; i < all->bucket_count; i++) {
        SLIST_FOREACH (p, &all->buckets[i], in_bucket) {
            buf_trim(&p->in);
            buf_trim(&p->channel.out);
        }
    }
}
