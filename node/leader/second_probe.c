#include "node/leader/second_probe.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/common/connector.h"

enum {
    ASK_EVERY_MS = 3000
};

struct host_probe {
    uint64_t next_ask;
    enum cause doubted; /* what the sender saw when we asked */
    unsigned prober;    /* 0: none was asked */
    bool answered, ok;
    enum cause cause;
};

struct second_probe {
    struct leader *leader;
    struct host_probe *of; /* by node */
};

struct second_probe *second_probe_new(struct leader *l)
{
    struct second_probe *all = xcalloc(1, sizeof *all);

    all->leader = l;
    all->of = xcalloc(l->node.hosts + 1, sizeof *all->of);
    return all;
}

void second_probe_free(struct second_probe *all)
{
    if (all)
        free(all->of);
    free(all);
}

/* What a probe repeats exactly. A stalled execd is left in peace, since its backlog is short. */
static bool can_be_repeated(const struct report *r)
{
    return r->cause == CAUSE_LARGE_PACKETS_LOST || r->step_code == STEP_CONNECT_EXECD;
}

/* The leader and the master's agent are on one host, so neither can check on the other. */
static unsigned find_prober(const struct leader *l, unsigned sender)
{
    for (unsigned node = QT_MASTER; node <= l->node.hosts; node++)
        if (node != MAX(sender, QT_MASTER) && roster_state(l->roster, node) == QT_HOST_UP)
            return node;
    return 0;
}

static void ask(struct leader *l, struct host_probe *probe, unsigned sender, unsigned node,
                enum cause doubted)
{
    unsigned prober = find_prober(l, sender);
    qt_probe question = {node, (char *)leader_host_name(l, node), l->grant.probe_port,
                         doubted == CAUSE_LARGE_PACKETS_LOST, l->grant.probe_tls};

    if (!prober)
        return;
    probe->answered &= probe->prober == prober && probe->doubted == doubted;
    probe->prober = prober;
    probe->doubted = doubted;
    probe->next_ask = loop_now(l->node.loop) + ASK_EVERY_MS;
    node_tell(&l->node, prober, (qt_body){QT_PROBE, {.probe = question}});
}

static void add_result(const struct leader *l, const struct host_probe *probe, struct report *r)
{
    const char *prober = leader_host_name(l, probe->prober);
    size_t len = strlen(r->observed);

    snprintf(r->observed + len, sizeof r->observed - len, "; %s %s%s", prober,
             probe->ok                  ? "has no such trouble"
             : probe->cause == r->cause ? "sees the same"
                                        : "sees ",
             probe->ok || probe->cause == r->cause ? "" : cause_name(probe->cause));
    if (probe->ok)
        REPORT_SET(r->likely, "a firewall, a route or an MTU on %s, or on its path to that host",
                   r->from);
}

void second_probe_sharpen(struct second_probe *all, unsigned sender, unsigned node,
                          struct report *r)
{
    struct leader *l = all->leader;

    if (!l->grant.probe_port || node > l->node.hosts || !can_be_repeated(r) ||
        roster_state(l->roster, node) != QT_HOST_STARTING)
        return;

    struct host_probe *probe = &all->of[node];
    if (probe->answered && probe->doubted == r->cause)
        add_result(l, probe, r);
    if (loop_now(l->node.loop) >= probe->next_ask)
        ask(l, probe, sender, node, r->cause);
}

void second_probe_learn(struct second_probe *all, const qt_host_news *result)
{
    if (result->about > all->leader->node.hosts || !result->report)
        return;

    struct host_probe *known = &all->of[result->about];
    known->answered = known->prober != 0;
    known->ok = result->state == QT_HOST_UP;
    known->cause = result->report->cause < CAUSE_COUNT ? result->report->cause : CAUSE_UNKNOWN;
}
