#include "node/leader/roster.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "lib/util/clock.h"

enum {
    NOTICE_MS = 2000, /* a link that resumes sooner is not worth a user's attention */
    SLACK_MS = 2000,  /* for a parent's own report, after a start's deadline */
    ENDED_MS = 5000,  /* a task's end and a broken link that are this close are one event */
    DEPTH_MOST = QT_DEPTH_MAX - 4,
};

struct roster_host {
    TAILQ_ENTRY(roster_host) in_waiting, in_open;
    qt_host_state state;
    unsigned parent, depth, children;
    bool waiting;   /* for a parent */
    bool under_way; /* its parent is starting it */
    bool ahead;     /* no launch has wanted this start yet */
    bool open;      /* listed as a possible parent */
    bool counted;   /* among its parent's children */
    bool noticed;   /* watchers know that it is silent */
    uint64_t since; /* it was wanted, or fell silent */
    uint64_t task_ended_at;
    struct report *report;
    struct buf watchers; /* an array of unsigned */
};

struct roster {
    struct roster_config config;
    const struct roster_ops *ops;
    void *arg;
    struct roster_host *hosts; /* by node */
    TAILQ_HEAD(, roster_host) waiting, open;
    unsigned under_way;
    uint64_t due;
};

static unsigned node_of(const struct roster *r, const struct roster_host *h)
{
    return (unsigned)(h - r->hosts);
}

static const char *name_of(const struct roster *r, const struct roster_host *h)
{
    return r->ops->name(r->arg, node_of(r, h));
}

static void set_report(struct roster *r, struct roster_host *h, const struct report *report)
{
    if (!report) {
        free(h->report);
        h->report = NULL;
        return;
    }
    if (!h->report)
        h->report = xcalloc(1, sizeof *h->report);
    *h->report = *report;
    REPORT_SET(h->report->host, "%s", name_of(r, h));
}

static void happened(struct roster *r, struct roster_host *h, enum roster_event event)
{
    r->ops->happened(r->arg, event, node_of(r, h), h->report);
}

static void tell(struct roster *r, const struct roster_host *h, unsigned watcher)
{
    bool brief = h->state == QT_HOST_SILENT && !h->noticed;

    r->ops->tell(r->arg, watcher, node_of(r, h), brief ? QT_HOST_UP : h->state,
                 brief || h->state == QT_HOST_UP ? NULL : h->report);
}

static void tell_watchers(struct roster *r, const struct roster_host *h)
{
    const unsigned *watchers = (const void *)h->watchers.data;

    for (size_t i = 0; i < h->watchers.len / sizeof *watchers; i++)
        tell(r, h, watchers[i]);
}

static void add_watcher(struct roster_host *h, unsigned watcher)
{
    const unsigned *watchers = (const void *)h->watchers.data;

    for (size_t i = 0; i < h->watchers.len / sizeof *watchers; i++)
        if (watchers[i] == watcher)
            return;
    buf_add(&h->watchers, &watcher, sizeof watcher);
}

/* The tree. */

static bool has_room(const struct roster *r, const struct roster_host *h)
{
    return h->state == QT_HOST_UP && node_of(r, h) != QT_MASTER && h->depth < DEPTH_MOST &&
           h->children < r->config.fanout;
}

static void offer(struct roster *r, struct roster_host *h)
{
    if (!h->open && has_room(r, h)) {
        h->open = true;
        TAILQ_INSERT_TAIL(&r->open, h, in_open);
    }
}

/* The master host's agent is on the leader's own host, and is no part of its fan-out. */
static void set_counted(struct roster *r, struct roster_host *h, bool counted)
{
    struct roster_host *parent = &r->hosts[h->parent];

    if (h->counted == counted || node_of(r, h) == QT_MASTER)
        return;
    h->counted = counted;
    parent->children = counted ? parent->children + 1 : parent->children - 1;
    offer(r, parent);
}

static void set_waiting(struct roster *r, struct roster_host *h, bool waiting)
{
    if (waiting && !h->waiting)
        TAILQ_INSERT_TAIL(&r->waiting, h, in_waiting);
    else if (!waiting && h->waiting)
        TAILQ_REMOVE(&r->waiting, h, in_waiting);
    h->waiting = waiting;
}

static void set_under_way(struct roster *r, struct roster_host *h, bool under_way)
{
    r->under_way = r->under_way - h->under_way + under_way;
    h->under_way = under_way;
}

static bool may_start_more(const struct roster *r)
{
    return !r->config.starts_most || r->under_way < r->config.starts_most;
}

static void assign(struct roster *r, struct roster_host *h, const struct roster_host *parent,
                   uint64_t now)
{
    uint64_t deadline = h->since + r->config.launch_timeout_ms;

    set_waiting(r, h, false);
    set_under_way(r, h, true);
    h->parent = node_of(r, parent);
    h->depth = parent->depth + 1;
    set_counted(r, h, true);
    happened(r, h, ROSTER_STARTING);
    r->ops->start(r->arg, h->parent, node_of(r, h), (unsigned)(MAX(deadline, now) - now));
}

static void assign_waiting(struct roster *r, uint64_t now)
{
    struct roster_host *parent;

    while (!TAILQ_EMPTY(&r->waiting) && may_start_more(r) && (parent = TAILQ_FIRST(&r->open))) {
        if (has_room(r, parent)) {
            assign(r, TAILQ_FIRST(&r->waiting), parent, now);
        } else {
            TAILQ_REMOVE(&r->open, parent, in_open);
            parent->open = false;
        }
    }
}

/* If the old parent gets one of them up after all, the second agent is turned away. They go first
 * in the queue, so that a parent which resumes is not given more while it still works on these. */
static void reassign_starts_of(struct roster *r, const struct roster_host *parent)
{
    for (struct roster_host *h = r->hosts + 1; parent->children && h <= r->hosts + r->config.hosts;
         h++) {
        if (h->state == QT_HOST_STARTING && h->counted && h->parent == node_of(r, parent)) {
            set_counted(r, h, false);
            set_under_way(r, h, false);
            TAILQ_INSERT_HEAD(&r->waiting, h, in_waiting);
            h->waiting = true;
        }
    }
}

/* Changes of state. */

static void come_up(struct roster *r, struct roster_host *h)
{
    bool resumed = h->state == QT_HOST_SILENT;

    h->state = QT_HOST_UP;
    set_waiting(r, h, false);
    set_under_way(r, h, false);
    set_counted(r, h, true);
    set_report(r, h, NULL);
    offer(r, h);
    happened(r, h, resumed ? ROSTER_RESUMED : ROSTER_UP);
    if (!resumed || h->noticed)
        tell_watchers(r, h);
    h->noticed = false;
}

static void give_up(struct roster *r, struct roster_host *h, enum roster_event event)
{
    h->state = event == ROSTER_FAILED ? QT_HOST_FAILED : QT_HOST_GONE;
    h->report->task = event == ROSTER_FAILED ? TASK_NOT_STARTED : TASK_UNKNOWN;
    set_waiting(r, h, false);
    set_under_way(r, h, false);
    set_counted(r, h, false);
    reassign_starts_of(r, h);
    happened(r, h, event);
    tell_watchers(r, h);
}

static void fail_unheard(struct roster *r, struct roster_host *h)
{
    struct report report;

    if (h->waiting && r->config.starts_most)
        report_init(&report, CAUSE_LIMIT_REACHED, "",
                    "not tried: the hosts before it took all of launch.timeout");
    else if (h->waiting)
        report_init(&report, CAUSE_LIMIT_REACHED, "",
                    "not tried: each linked host was busy with %u others (link.fanout)",
                    r->config.fanout);
    else
        report_init(&report, CAUSE_UNKNOWN, "", "no word from %s, which was to start its agent",
                    name_of(r, &r->hosts[h->parent]));
    if (!h->report)
        set_report(r, h, &report);
    give_up(r, h, ROSTER_FAILED);
}

static void notice_silence(struct roster *r, struct roster_host *h)
{
    struct report report;

    if (!h->report) {
        report_init(&report, CAUSE_LINK_LOST, "",
                    "a link above it broke, and its agent has not attached higher up");
        set_report(r, h, &report);
    }
    h->report->task = TASK_UNKNOWN;
    h->noticed = true;
    reassign_starts_of(r, h);
    tell_watchers(r, h);
}

static bool task_has_ended(const struct roster_host *h)
{
    return h->task_ended_at != NEVER && h->task_ended_at + ENDED_MS >= h->since;
}

static uint64_t due_of(const struct roster *r, const struct roster_host *h)
{
    if (h->state == QT_HOST_STARTING)
        return h->since + r->config.launch_timeout_ms + SLACK_MS;
    if (h->state != QT_HOST_SILENT)
        return NEVER;
    if (!h->report) /* a link above it broke, and it may not know yet */
        return h->since + r->config.link_silence_ms + MIN(NOTICE_MS, r->config.link_timeout_ms);
    if (!h->noticed || task_has_ended(h))
        return h->since + MIN(NOTICE_MS, r->config.link_timeout_ms);
    return h->since + r->config.link_timeout_ms;
}

static void expire(struct roster *r, struct roster_host *h, uint64_t now)
{
    if (h->state == QT_HOST_STARTING) {
        fail_unheard(r, h);
    } else if (h->report && (h->noticed || task_has_ended(h))) {
        if (!task_has_ended(h))
            REPORT_SET(h->report->step, "waited %u s for the link to resume",
                       (unsigned)((now - h->since) / 1000));
        give_up(r, h, ROSTER_LOST);
    } else {
        notice_silence(r, h);
    }
}

static void schedule(struct roster *r, const struct roster_host *h)
{
    uint64_t due = due_of(r, h);

    r->due = MIN(r->due, due);
}

uint64_t roster_run(struct roster *r, uint64_t now)
{
    if (now >= r->due) {
        r->due = NEVER;
        for (struct roster_host *h = r->hosts + 1; h <= r->hosts + r->config.hosts; h++) {
            if (now >= due_of(r, h))
                expire(r, h, now);
            schedule(r, h);
        }
    }
    assign_waiting(r, now);
    return r->due;
}

/* Input. */

static struct roster_host *find_host(struct roster *r, unsigned node)
{
    return node != QT_LEADER && node <= r->config.hosts ? &r->hosts[node] : NULL;
}

/* The parent goes on with the attempt that it is making. */
static void renew_deadline(struct roster *r, struct roster_host *h, uint64_t now)
{
    h->ahead = false;
    if (now - h->since <= SLACK_MS)
        return;
    h->since = now;
    if (h->under_way)
        r->ops->start(r->arg, h->parent, node_of(r, h), (unsigned)r->config.launch_timeout_ms);
}

void roster_want(struct roster *r, unsigned node, unsigned watcher, uint64_t now)
{
    struct roster_host *h = find_host(r, node);

    if (!h)
        return;
    add_watcher(h, watcher);
    if (watcher != QT_LEADER) /* its tasks there must end if it is lost */
        add_watcher(&r->hosts[watcher], node);
    if (h->state == QT_HOST_STARTING && h->ahead)
        renew_deadline(r, h, now);
    if (h->state != QT_HOST_IDLE && h->state != QT_HOST_FAILED) {
        tell(r, h, watcher);
        return;
    }
    h->state = QT_HOST_STARTING;
    h->ahead = false;
    h->since = now;
    set_report(r, h, NULL);
    schedule(r, h);
    if (node == QT_MASTER)
        assign(r, h, &r->hosts[QT_LEADER], now);
    else
        set_waiting(r, h, true);
}

void roster_want_ahead(struct roster *r, unsigned node, uint64_t now)
{
    struct roster_host *h = find_host(r, node);

    if (h && h->state != QT_HOST_STARTING) {
        roster_want(r, node, QT_LEADER, now);
        h->ahead = true;
    }
}

void roster_reach(struct roster *r, unsigned node, bool reachable, uint64_t now)
{
    struct roster_host *h = find_host(r, node);

    if (!h || h->state == QT_HOST_GONE || reachable == (h->state == QT_HOST_UP))
        return;
    if (reachable) {
        come_up(r, h);
        return;
    }
    h->state = QT_HOST_SILENT;
    h->since = now;
    if (!task_has_ended(h))
        set_report(r, h, NULL);
    schedule(r, h);
}

static void take_start_news(struct roster *r, struct roster_host *h, qt_host_state state,
                            const struct report *report)
{
    set_report(r, h, report);
    if (state == QT_HOST_FAILED) {
        give_up(r, h, ROSTER_FAILED);
    } else {
        happened(r, h, ROSTER_RETRY);
        tell_watchers(r, h);
    }
}

static void take_link_news(struct roster *r, struct roster_host *h, const struct report *report)
{
    struct report named = *report;

    REPORT_SET(named.host, "%s", name_of(r, h));
    r->ops->happened(r->arg, ROSTER_LINK_DOWN, node_of(r, h), &named);
    if (!task_has_ended(h))
        set_report(r, h, report);
    schedule(r, h);
}

static void take_end(struct roster *r, struct roster_host *h, const struct report *report)
{
    struct report left;

    report_init(&left, CAUSE_AGENT_DIED, "", "its agent was told to end, and has ended its tasks");
    REPORT_SET(left.likely, "the scheduler ended its task there: qdel, or a limit of the job");
    set_report(r, h, report ? report : &left);
    give_up(r, h, report ? ROSTER_LOST : ROSTER_LEFT);
}

void roster_news(struct roster *r, unsigned from, unsigned node, qt_host_state state,
                 const struct report *report, uint64_t now)
{
    struct roster_host *h = find_host(r, node);

    if (!h || h->state == QT_HOST_GONE || (!report && state != QT_HOST_GONE))
        return;

    bool was_linked = h->state == QT_HOST_UP || h->state == QT_HOST_SILENT;
    if (state == QT_HOST_GONE) {
        take_end(r, h, report);
    } else if (state == QT_HOST_SILENT && was_linked) {
        take_link_news(r, h, report);
    } else if (state == QT_HOST_IDLE && was_linked && from == h->parent) {
        h->task_ended_at = now;
        set_report(r, h, report);
        schedule(r, h);
    } else if ((state == QT_HOST_STARTING || state == QT_HOST_FAILED) &&
               h->state == QT_HOST_STARTING && !h->waiting && from == h->parent) {
        take_start_news(r, h, state, report);
    }
}

qt_host_state roster_state(const struct roster *r, unsigned node)
{
    return r->hosts[node].state;
}

unsigned roster_parent(const struct roster *r, unsigned node)
{
    return r->hosts[node].parent;
}

const struct report *roster_report(const struct roster *r, unsigned node)
{
    return r->hosts[node].state == QT_HOST_UP ? NULL : r->hosts[node].report;
}

struct roster *roster_new(const struct roster_config *config, const struct roster_ops *ops,
                          void *arg)
{
    struct roster *r = xcalloc(1, sizeof *r);

    *r = (struct roster){.config = *config, .ops = ops, .arg = arg, .due = NEVER};
    r->hosts = xcalloc(config->hosts + 1, sizeof *r->hosts);
    for (unsigned node = 0; node <= config->hosts; node++)
        r->hosts[node].task_ended_at = NEVER;
    TAILQ_INIT(&r->waiting);
    TAILQ_INIT(&r->open);
    r->hosts[QT_LEADER].state = QT_HOST_UP;
    offer(r, &r->hosts[QT_LEADER]);
    return r;
}

void roster_free(struct roster *r)
{
    if (!r)
        return;
    for (unsigned node = 0; node <= r->config.hosts; node++) {
        free(r->hosts[node].report);
        buf_free(&r->hosts[node].watchers);
    }
    free(r->hosts);
    free(r);
}
