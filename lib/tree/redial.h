/* Which ancestor a node calls, and when. Ancestor 0 is its own parent, and the last is the leader.
 *
 * A reset is first answered by calling the same ancestor again, so that a burst of them does not
 * send a whole tree to its root. Then the ancestors are tried in turn. A node that has attached
 * higher up keeps trying those in between, its own parent first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct redial {
    unsigned ancestors;
    unsigned target;     /* of the call in progress, or of the last one */
    unsigned current;    /* of the link, or of the last one */
    uint64_t lost_at;    /* NEVER while linked */
    uint64_t next_at;    /* NEVER during a call, and when linked to ancestor 0 */
    uint64_t stay_until; /* calls go to CURRENT until then */
    unsigned failures;
    bool calling;
};

/* The node starts linked to ancestor 0. */
void redial_init(struct redial *r, unsigned ancestors);

/* GO_HIGHER: the ancestor itself is known to be of no use. */
void redial_lost(struct redial *r, bool go_higher, uint64_t now);

/* If a call is due, sets TARGET and returns true. One of the next two must follow. */
bool redial_begin(struct redial *r, uint64_t now);
void redial_failed(struct redial *r, uint64_t now);
void redial_linked(struct redial *r, uint64_t now);
