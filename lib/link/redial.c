#include "lib/link/redial.h"

#include <sys/param.h>

#include "lib/base/clock.h"

enum {
    STAY_MS = 1000,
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
        r->target = 0;
    else
        r->target = now < r->stay_until ? r->current : (r->target + 1) % r->ancestors;
    r->next_at = NEVER;
    r->calling = true;
    return true;
}

void redial_failed(struct redial *r, uint64_t now)
{
    uint64_t growth = UINT64_C(1) << MIN(r->failures, 10U);

    r->calling = false;
    r->failures++;
    if (r->lost_at == NEVER)
        r->next_at = now + MIN(RETURN_FIRST_MS * growth, RETURN_MOST_MS);
    else
        r->next_at = now + MIN(2 * growth, PAUSE_MOST_MS);
}

void redial_linked(struct redial *r, uint64_t now)
{
    r->calling = false;
    r->current = r->target;
    r->failures = 0;
    r->lost_at = NEVER;
    r->next_at = r->current ? now + RETURN_FIRST_MS : NEVER;
}
