/* A mesh's channels, by the node at their other end. Only mesh.c uses this. */
#pragma once

#include <sys/queue.h>

#include "lib/tree/channel.h"
#include "lib/util/hashmap.h"

struct peer {
    TAILQ_ENTRY(peer) in_active;
    unsigned node;
    unsigned life; /* in the leader: of the first agent that was heard from */
    bool active, forgotten;
    uint64_t reset_at;
    struct channel channel;
    struct buf in; /* the start of a message whose end has yet to come */
};

struct peers {
    struct hashmap by_node;
    TAILQ_HEAD(, peer) active; /* those whose channel has work or a timer */
};

void peers_init(struct peers *all);
void peers_free(struct peers *all);

struct peer *peers_find(const struct peers *all, unsigned node);

/* Makes the peer if it is new, and lists it as active. */
struct peer *peers_activate(struct peers *all, unsigned node);
void peers_deactivate(struct peers *all, struct peer *p);

/* channel_replay() for NODE if it has a channel, and for every node from FIRST up. */
void peers_replay(struct peers *all, unsigned node);
void peers_replay_from(struct peers *all, unsigned first);

/* Gives back buffer memory that is not in use. */
void peers_trim(struct peers *all);
