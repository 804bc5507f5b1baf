/* The leader's process around its roster, and the checks on what the roster decides. */
#include "tests/sim/sim.h"

static const char *name(void *arg, unsigned node)
{
    (void)arg, (void)node;
    return "host";
}

static void on_start(void *arg, unsigned parent, unsigned node, unsigned timeout_ms)
{
    struct host *h = &world.hosts[node];
    qt_start_host order = {.about = node, .host = "host", .timeout_ms = timeout_ms};

    (void)arg;
    REQUIRE(!h->known, "node %u is started again after its agent has joined", node);
    h->failed = false;
    agent_send(world.leader, (qt_msg){.node = parent, .body = {QT_START_HOST, {.start = order}}});
}

static void on_tell(void *arg, unsigned watcher, unsigned node, qt_host_state state,
                    const struct report *r)
{
    qt_host_state listener = roster_state(world.roster, watcher);
    qt_report report = r ? wire_from_report(r) : (qt_report){0};
    qt_host_news news = {node, state, r ? &report : NULL, ""};

    (void)arg;
    REQUIRE(r || (state != QT_HOST_FAILED && state != QT_HOST_GONE),
            "node %u is given up without a report", node);
    if (listener == QT_HOST_UP || listener == QT_HOST_SILENT)
        agent_send(world.leader, (qt_msg){.node = watcher, .body = {QT_HOST_NEWS, {.news = news}}});
}

static void on_happened(void *arg, enum roster_event event, unsigned node, const struct report *r)
{
    static const char *const names[] = {
        [ROSTER_STARTING] = "starting",
        [ROSTER_RETRY] = "retry",
        [ROSTER_UP] = "up",
        [ROSTER_FAILED] = "failed",
        [ROSTER_LINK_DOWN] = "link down",
        [ROSTER_RESUMED] = "resumed",
        [ROSTER_LOST] = "lost",
        [ROSTER_LEFT] = "left",
    };
    struct host *h = &world.hosts[node];

    (void)arg, (void)r;
    trace("leader: node %u %s (started by %u)", node, names[event],
          roster_parent(world.roster, node));
    h->failed |= event == ROSTER_FAILED;
    if (event == ROSTER_UP && h->agent)
        h->agent->late = h->failed || h->agent->starter->node != roster_parent(world.roster, node);
    if (event != ROSTER_LOST && event != ROSTER_LEFT)
        return;
    REQUIRE(world.now >= h->may_lose_at, "the leader gives up healthy node %u", node);
    world.totals.lost++;
    mesh_forget(world.leader->mesh, node);
}

void leader_begin(void)
{
    static const struct roster_ops ops = {name, on_start, on_tell, on_happened};
    struct roster_config config = {
        .hosts = world.agents,
        .fanout = world.fanout,
        .launch_timeout_ms = world.launch_timeout_ms,
        .link_timeout_ms = world.timeout_ms,
        .link_silence_ms = world.silence_ms,
    };

    world.roster = roster_new(&config, &ops, NULL);
    world.leader = agent_new(QT_LEADER, NULL);
}

void leader_want(unsigned node)
{
    world.hosts[node].wanted = true;
    agent_send(world.leader, (qt_msg){.body = {QT_WANT_HOST, {.wanted = node}}});
}

void leader_reach(unsigned node, bool reachable)
{
    roster_reach(world.roster, node, reachable, agent_now(world.leader));
}

void leader_take(const qt_msg *msg)
{
    const qt_host_news *news = &BODY(msg).news;
    uint64_t now = agent_now(world.leader);
    struct report r;

    if (msg->body.type == QT_HERE) {
        world.hosts[msg->node].known = BODY(msg).here.pid;
    } else if (msg->body.type == QT_WANT_HOST) {
        roster_want(world.roster, BODY(msg).wanted, msg->node, now);
    } else {
        if (news->report)
            wire_to_report(news->report, &r);
        roster_news(world.roster, msg->node, news->about, news->state, news->report ? &r : NULL,
                    now);
    }
    agent_wake(world.leader);
}

uint64_t leader_run(void)
{
    return roster_run(world.roster, agent_now(world.leader));
}
