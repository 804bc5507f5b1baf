/* The leader's record of every host: its state, who starts it, and when it is given up. It grows
 * the tree by giving each wanted host to a linked node with room for a child. It does no I/O and
 * reads no clock.
 *
 *   IDLE -> STARTING -> UP <-> SILENT -> GONE
 *             ^  v      ^
 *            FAILED ----'  (an agent that comes late is welcome)
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/job/report.h"
#include "lib/wire/proto.h"

struct roster;

struct roster_config {
    unsigned hosts, fanout;
    uint64_t launch_timeout_ms, link_timeout_ms;
    uint64_t link_silence_ms; /* how long an agent may take to notice that its parent is lost */
    unsigned starts_most;     /* under way at one time; 0 for no limit */
};

enum roster_event {
    ROSTER_STARTING,
    ROSTER_RETRY, /* with a report */
    ROSTER_UP,
    ROSTER_FAILED,    /* with a report */
    ROSTER_LINK_DOWN, /* with a report */
    ROSTER_RESUMED,
    ROSTER_LOST, /* with a report */
    ROSTER_LEFT, /* with a report; its agent was told to end, as at qdel, so no host is at fault */
};

/* These may call the queries, and nothing else here. */
struct roster_ops {
    const char *(*name)(void *arg, unsigned node);
    void (*start)(void *arg, unsigned parent, unsigned node, unsigned timeout_ms);

    /* HOST_NEWS for a node that has wanted this one, or was wanted by it. R may be NULL. */
    void (*tell)(void *arg, unsigned watcher, unsigned node, qt_host_state state,
                 const struct report *r);

    void (*happened)(void *arg, enum roster_event event, unsigned node, const struct report *r);
};

struct roster *roster_new(const struct roster_config *config, const struct roster_ops *ops,
                          void *arg);

/* Accepts NULL. */
void roster_free(struct roster *r);

/* Starts NODE unless it is up or gone, and keeps WATCHER told. */
void roster_want(struct roster *r, unsigned node, unsigned watcher, uint64_t now);

/* The same for the leader, before any launch needs NODE. The first that does gets a whole
 * launch.timeout of its own. */
void roster_want_ahead(struct roster *r, unsigned node, uint64_t now);

void roster_reach(struct roster *r, unsigned node, bool reachable, uint64_t now);

/* CHILD_NEWS, whose states proto.x explains. REPORT may be NULL. */
void roster_news(struct roster *r, unsigned from, unsigned node, qt_host_state state,
                 const struct report *report, uint64_t now);

/* Does what is due, and returns when to call again. Call it also after any call above. */
uint64_t roster_run(struct roster *r, uint64_t now);

qt_host_state roster_state(const struct roster *r, unsigned node);

/* The node that was told to start it. */
unsigned roster_parent(const struct roster *r, unsigned node);

/* What is wrong with it, or NULL. Valid until the next call that is no query. */
const struct report *roster_report(const struct roster *r, unsigned node);
