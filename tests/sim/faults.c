/* Storms. Faults begin within storm_ms, and mild ones are over after as long again. link.timeout
 * leaves recovery_ms beyond that, so no number of mild faults may cost a host. A grave fault may
 * cost the host that it strikes, and no other. */
#include <stdlib.h>

#include "tests/sim/sim.h"

enum kind {
    RESET,
    FLAKY,
    CUT,
    CUT_IN,
    CUT_OUT,
    CUT_FROM_ONE,
    STALL,
    CRASH,
    POWER_OFF,
    KINDS
};

struct fault {
    struct alarm alarm;
    enum kind kind;
    unsigned node;
    uint64_t lasts_ms;
    bool grave, begun;
};

static uint64_t storm_began;

void faults_choose_timeout(void)
{
    world.storm_ms = world.silence_ms * between(1, world.agents < SMALL_JOB ? 4 : 2) / 2 + 1000;
    world.recovery_ms = 3 * world.silence_ms + 4000;
    world.timeout_ms = 2 * world.storm_ms + world.recovery_ms;
}

/* Most hosts of a large tree are leaves, so look for inner ones, and for the one that joined last.
 */
static unsigned choose_victim(bool spare_leader)
{
    unsigned node = world.newest && one_in(4) ? world.newest : between(1, world.agents);
    const struct agent *a = world.hosts[node].agent;

    while (a && a->starter && a->starter != world.leader && one_in(2))
        a = a->starter;
    if (!spare_leader && one_in(MAX(world.agents / 4, 8)))
        return QT_LEADER;
    return a ? a->node : node;
}

static void count_cuts(const struct fault *f, int step)
{
    struct host *h = &world.hosts[f->node];

    h->cuts_in += f->kind == CUT || f->kind == CUT_IN ? step : 0;
    h->cuts_out += f->kind == CUT || f->kind == CUT_OUT ? step : 0;
    h->deaf += f->kind == CUT_FROM_ONE ? step : 0;
    h->flaky += f->kind == FLAKY ? step : 0;
}

static void stall(struct agent *a, uint64_t until)
{
    uint64_t from = MAX(a->stalled_until, world.now);

    if (until > from) {
        a->stalled_ms += until - from;
        a->stalled_until = until;
    }
}

static void reset(const struct agent *a)
{
    struct end *e = one_in(2) ? a->up : a->up->peer;

    if (e->state == END_OPEN && world.now >= e->agent->stalled_until)
        agent_broken(e, one_in(2) ? END_VANISHING : END_RESETTING);
}

static void strike(const struct fault *f)
{
    static const char *const names[] = {"reset",   "resets", "cut",   "cut in",   "cut out",
                                        "one cut", "stall",  "crash", "power off"};
    struct host *h = &world.hosts[f->node];
    struct agent *a = h->agent;

    trace("FAULT node %u: %s, %u ms", f->node, names[f->kind], (unsigned)f->lasts_ms);
    world.totals.faults++;
    if (f->grave)
        h->may_lose_at = MIN(h->may_lose_at, f->kind >= CRASH ? 0 : storm_began + world.timeout_ms);
    count_cuts(f, 1);
    if (!a)
        return;
    if (f->kind == POWER_OFF)
        h->cuts_in = h->cuts_out = UINT32_MAX / 2;
    if (f->kind == RESET && a->up)
        reset(a);
    else if (f->kind == CUT_FROM_ONE && a->up)
        h->deaf_to = a->up->peer->agent->node;
    else if (f->kind == STALL)
        stall(a, world.now + f->lasts_ms);
    else if (f->kind >= CRASH)
        agent_crash(a, f->kind == CRASH && one_in(2));
}

static void on_alarm(void *arg)
{
    struct fault *f = arg;

    if (f->begun) {
        count_cuts(f, -1);
        return;
    }
    if (f->node == UINT32_MAX)
        f->node = choose_victim(f->grave);
    f->begun = true;
    strike(f);
    alarm_in(&f->alarm, f->lasts_ms);
}

/* Returns how long from now it is over. */
static uint64_t plan(struct fault *f, struct fault what, uint64_t in_ms)
{
    *f = what;
    alarm_init(&f->alarm, on_alarm, f);
    alarm_in(&f->alarm, in_ms);
    return in_ms + f->lasts_ms;
}

static uint64_t plan_any(struct fault *f, bool may_be_grave)
{
    struct fault what = {.node = UINT32_MAX, .grave = may_be_grave && one_in(4)};

    what.kind = what.grave ? between(CUT, KINDS - 1) : below(CRASH);
    if (what.kind == CUT_FROM_ONE)
        what.grave = false;
    if (what.kind != RESET && what.kind < CRASH)
        what.lasts_ms = what.grave ? between(world.timeout_ms - world.silence_ms,
                                             world.timeout_ms + 2 * world.silence_ms)
                                   : below(world.storm_ms);
    return plan(f, what, below(one_in(2) ? 1000 : world.storm_ms));
}

/* One host, perhaps the leader's, is gone for nearly all of link.timeout. */
static uint64_t plan_blackout(struct fault *f)
{
    struct fault what = {.kind = one_in(2) ? STALL : between(CUT, CUT_OUT)};

    what.node = choose_victim(false);
    what.lasts_ms = world.timeout_ms - world.silence_ms - 2000;
    return plan(f, what, below(1000));
}

void faults_storm(void)
{
    unsigned count = one_in(8) ? 1 : between(2, 24);
    struct fault *faults = xcalloc(count, sizeof *faults);
    bool may_be_grave = !one_in(3);
    uint64_t over = world.storm_ms;

    storm_began = world.now;
    for (unsigned i = 0; i < count; i++) {
        uint64_t end = count == 1 ? plan_blackout(faults) : plan_any(faults + i, may_be_grave);

        over = MAX(over, end);
    }
    world.storm = true;
    run_for(world.storm_ms);
    world.storm = false;
    run_for(over - world.storm_ms + 1);
    free(faults);
}
