#include "node/leader/second_probe.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/common/connector.h"

enum {
    ASK_EVERY_MS = 3000
};

struct view {
    uint64_t next_ask;
    enum cause doubted; /* what the sender saw when we asked */
    unsigned witness;   /* 0: none was asked */
    bool answered, ok;
    enum cause cause;
};

struct second_probe {
    struct leader *leader;
    struct view *of; /* by node */
};

struct second_probe *second_probe_new(struct leader *l)
{
    struct second_probe *v = xcalloc(1, sizeof *v);

    v->leader = l;
    v->of = xcalloc(l->node.hosts + 1, sizeof *v->of);
    return v;
}

void second_probe_free(struct second_probe *v)
{
    if (v)
        free(v->of);
    free(v);
}

/* What a probe repeats exactly. A stalled execd is left in peace, since its backlog is short. */
static bool can_be_repeated(const struct report *r)
{
    return r->cause == CAUSE_LARGE_PACKETS_LOST || r->step_code == STEP_CONNECT_EXECD;
}

/* The leader and the master's agent are on one host, so neither is a second view of the other. */
static unsigned find_witness(const struct leader *l, unsigned sender)
{
    for (unsigned node = QT_MASTER; node <= l->node.hosts; node++)
        if (node != MAX(sender, QT_MASTER) && roster_state(l->roster, node) == QT_HOST_UP)
            return node;
    return 0;
}

static void ask(struct leader *l, struct view *view, unsigned sender, unsigned node,
                enum cause doubted)
{
    unsigned witness = find_witness(l, sender);
    qt_ask_view question = {node, (char *)leader_host_name(l, node), l->grant.probe_port,
                            doubted == CAUSE_LARGE_PACKETS_LOST};

    if (!witness)
        return;
    view->answered &= view->witness == witness && view->doubted == doubted;
    view->witness = witness;
    view->doubted = doubted;
    view->next_ask = loop_now(l->node.loop) + ASK_EVERY_MS;
    node_tell(&l->node, witness, (qt_body){QT_ASK_VIEW, {.ask_view = question}});
}

static void add_view(const struct leader *l, const struct view *view, struct report *r)
{
    const char *witness = leader_host_name(l, view->witness);
    size_t len = strlen(r->observed);

    snprintf(r->observed + len, sizeof r->observed - len, "; %s %s%s", witness,
             view->ok                  ? "has no such trouble"
             : view->cause == r->cause ? "sees the same"
                                       : "sees ",
             view->ok || view->cause == r->cause ? "" : cause_name(view->cause));
    if (view->ok)
        REPORT_SET(r->likely, "a firewall, a route or an MTU on %s, or on its path to that host",
                   r->from);
}

void second_probe_sharpen(struct second_probe *v, unsigned sender, unsigned node, struct report *r)
{
    struct leader *l = v->leader;

    if (!l->grant.probe_port || node > l->node.hosts || !can_be_repeated(r) ||
        roster_state(l->roster, node) != QT_HOST_STARTING)
        return;

    struct view *view = &v->of[node];
    if (view->answered && view->doubted == r->cause)
        add_view(l, view, r);
    if (loop_now(l->node.loop) >= view->next_ask)
        ask(l, view, sender, node, r->cause);
}

void second_probe_learn(struct second_probe *v, const qt_host_news *view)
{
    if (view->about > v->leader->node.hosts || !view->report)
        return;

    struct view *known = &v->of[view->about];
    known->answered = known->witness != 0;
    known->ok = view->state == QT_HOST_UP;
    known->cause = view->report->cause < CAUSE_COUNT ? view->report->cause : CAUSE_UNKNOWN;
}
