/* What must come true once the faults have stopped. */
#include "tests/sim/sim.h"

/* The longest pauses between a node's tries to return to its parent, and a channel's to resend. */
enum {
    RETURN_MS = 60000,
    RESEND_MS = 12000
};

static const struct agent *nearest_living_ancestor(const struct agent *a)
{
    do
        a = a->starter;
    while (a->state != AGENT_JOINED);
    return a;
}

/* Beyond link.fanout it may have the master host, orphans that it has taken in, and agents that
 * came up after their start was given to another node. */
static bool fanout_is_bounded(const struct agent *a)
{
    unsigned own = 0;
    const struct end *e;

    LIST_FOREACH (e, &a->ends, entry) {
        const struct agent *child = e->peer->agent;

        own +=
            e->role == ROLE_DOWN && child->starter == a && child->node != QT_MASTER && !child->late;
    }
    return own <= world.fanout;
}

static const char *trouble_with(unsigned node)
{
    const struct host *h = &world.hosts[node];
    const struct agent *a = h->agent;
    qt_host_state state = roster_state(world.roster, node);

    if (state == QT_HOST_STARTING || state == QT_HOST_SILENT)
        return "is neither up nor given up";
    if (state == QT_HOST_FAILED && h->wanted && h->may_lose_at == NEVER) {
        leader_want(node);
        return "does not come up";
    }
    if (state == QT_HOST_IDLE && h->wanted)
        return "is never started";
    if (state != QT_HOST_UP)
        return a ? "keeps its agent after the leader gave it up" : NULL;
    if (!a || a->serial != h->known)
        return "is taken to be up, but the agent that the leader knows is dead";
    if (!a->up || a->up->peer->state != END_OPEN)
        return "has no link up";
    if (a->up->peer->agent != nearest_living_ancestor(a))
        return "does not return to its nearest living ancestor";
    if (h->got_up != a->sent_up || h->got_down != h->sent_down ||
        mesh_backlog(a->mesh, QT_LEADER) || mesh_backlog(world.leader->mesh, node))
        return "has messages to or from the leader that are not delivered and acknowledged";
    return fanout_is_bounded(a) ? NULL : "has too many children";
}

static bool is_settled(struct buf *why_not)
{
    for (unsigned node = 1; node <= world.agents; node++) {
        const char *trouble = trouble_with(node);

        if (trouble && !why_not->len)
            buf_printf(why_not, "node %u %s", node, trouble);
    }
    if (!why_not->len && !fanout_is_bounded(world.leader))
        buf_printf(why_not, "the leader has too many children");
    return !why_not->len && traffic_is_done(why_not);
}

void settle(void)
{
    uint64_t deadline =
        world.now + 3 * (world.timeout_ms + world.launch_timeout_ms + RETURN_MS + RESEND_MS);
    struct buf why_not = {0};

    while (!is_settled(&why_not)) {
        REQUIRE(world.now < deadline, "long after the last fault, %s", buf_str(&why_not));
        buf_drop(&why_not, why_not.len);
        run_for(world.silence_ms / 2);
    }
    buf_free(&why_not);
    trace("settled");
}
