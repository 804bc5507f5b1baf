#include "lib/tree/peers.h"

#include <stdlib.h>

void peers_init(struct peers *all)
{
    all->by_node = (struct hashmap){0};
    TAILQ_INIT(&all->active);
}

void peers_free(struct peers *all)
{
    struct peer *p;

    HASHMAP_FOREACH (p, &all->by_node) {
        channel_free(&p->channel);
        buf_free(&p->in);
        free(p);
    }
    hashmap_free(&all->by_node);
}

struct peer *peers_find(const struct peers *all, unsigned node)
{
    return hashmap_get(&all->by_node, HASH_KEY(node));
}

struct peer *peers_activate(struct peers *all, unsigned node)
{
    struct peer *p = peers_find(all, node);

    if (!p) {
        p = xcalloc(1, sizeof *p);
        p->node = node;
        channel_init(&p->channel);
        hashmap_put(&all->by_node, HASH_KEY(node), p);
    }
    if (!p->active)
        TAILQ_INSERT_TAIL(&all->active, p, in_active);
    p->active = true;
    return p;
}

void peers_deactivate(struct peers *all, struct peer *p)
{
    TAILQ_REMOVE(&all->active, p, in_active);
    p->active = false;
}

void peers_replay(struct peers *all, unsigned node)
{
    if (peers_find(all, node))
        channel_replay(&peers_activate(all, node)->channel);
}

void peers_replay_from(struct peers *all, unsigned first)
{
    struct peer *p;

    HASHMAP_FOREACH (p, &all->by_node)
        if (p->node >= first)
            peers_replay(all, p->node);
}

void peers_trim(struct peers *all)
{
    struct peer *p;

    HASHMAP_FOREACH (p, &all->by_node) {
        buf_trim(&p->in);
        buf_trim(&p->channel.out);
    }
}
