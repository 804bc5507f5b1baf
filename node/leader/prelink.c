#include "node/leader/prelink.h"

#include "lib/tree/nodeset.h"

struct prelink {
    struct leader *leader;
    struct asker asker;
    bool followed;
    struct nodeset *missing;
    unsigned missing_count;
};

struct prelink *prelink_new(struct leader *l)
{
    struct prelink *a = xcalloc(1, sizeof *a);

    a->leader = l;
    a->missing = nodeset_new(l->node.hosts + 1);
    return a;
}

void prelink_free(struct prelink *a)
{
    if (a)
        free(a->missing);
    free(a);
}

static void finish_if_done(struct prelink *a)
{
    if (!a->missing_count)
        node_answer(&a->leader->node, &a->asker, (qt_body){.type = QT_DONE});
}

static bool needs_linking(const struct leader *l, unsigned node)
{
    qt_host_state state = roster_state(l->roster, node);

    return l->node.settings.launch_ahead && !l->grant.takes_no_tasks && l->grant.extra_tasks &&
           allocation_slots(l->grant.allocation, node - 1) &&
           (state == QT_HOST_IDLE || state == QT_HOST_STARTING || state == QT_HOST_FAILED);
}

void prelink_begin(struct prelink *a, struct asker asker)
{
    struct leader *l = a->leader;

    a->asker = asker;
    a->followed = true;
    for (unsigned node = QT_MASTER + 1; node <= l->node.hosts; node++) {
        if (needs_linking(l, node) && !nodeset_has(a->missing, node)) {
            nodeset_add(a->missing, node);
            a->missing_count++;
            roster_want_ahead(l->roster, node, leader_now(l));
        }
    }
    timer_soon(l->roster_timer);
    finish_if_done(a);
}

bool prelink_is_followed(const struct prelink *a)
{
    return a->followed;
}

bool prelink_forget(struct prelink *a, unsigned node, unsigned client)
{
    if (!a->followed || node != a->asker.node || (client && client != a->asker.client))
        return false;
    a->followed = false;
    return true;
}

void prelink_happened(struct prelink *a, enum roster_event event, unsigned node,
                      const struct report *r)
{
    if (event == ROSTER_STARTING || !nodeset_has(a->missing, node))
        return;
    if (r)
        node_answer_report(&a->leader->node, &a->asker,
                           event == ROSTER_RETRY ? QT_NOTICE : QT_FAILED, r);
    if (event != ROSTER_RETRY) {
        nodeset_remove(a->missing, node);
        a->missing_count--;
        finish_if_done(a);
    }
}
