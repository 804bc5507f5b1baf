#include "lib/tree/redial.h"

#include <sys/param.h>

#include "lib/util/clock.h"

enum {
    STAY_MS = 1000,
    PAUSE_FIRST_MS = 2,
    PAUSE_MOST_MS = 500,
    RETURN_FIRST_MS = 5000,
    RETURN_MOST_MS = 60000
};

void redial_init(struct redial *r, unsigned ancestors)
{
    *r = (struct redial){.ancestors = ancestors, .lost_at = NEVER, .next_at = NEVER};
}

void redial_lost(struct redial *r, bool go_higher, uint64_t now)
{
    r->lost_at = now;
    r->stay_until = go_higher ? now : now + STAY_MS;
    r->failures = 0;
    if (!r->calling) {
        r->target = r->current;
        r->next_at = now;
    }
}

bool redial_begin(struct redial *r, uint64_t now)
{
    if (now < r->next_at)
        return false;
    if (r->lost_at == NEVER)
        r->target = r->failures % r->current;
    else
        r->target = now < r->stay_until ? r->current : (r->target + 1) % r->ancestors;
    r->next_at = NEVER;
    r->calling = true;
    return true;
}

static uint64_t doubled(uint64_t first, unsigned times, uint64_t most)
{
    return MIN(first << MIN(times, 10U), most);
}

void redial_failed(struct redial *r, uint64_t now)
{
    r->calling = false;
    if (r->lost_at != NEVER)
        r->next_at = now + doubled(PAUSE_FIRST_MS, r->failures, PAUSE_MOST_MS);
    else if (r->target + 1 < r->current)
        r->next_at = now;
    else
        r->next_at = now + doubled(RETURN_FIRST_MS, r->failures / r->current, RETURN_MOST_MS);
    r->failures++;
}

void redial_linked(struct redial *r, uint64_t now)
{
    r->calling = false;
    r->current = r->target;
    r->failures = 0;
    r->lost_at = NEVER;
    r->next_at = r->current ? now + RETURN_FIRST_MS : NEVER;
}
