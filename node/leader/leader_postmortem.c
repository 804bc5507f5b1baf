#include "node/leader/leader_postmortem.h"

#include "lib/job/eventlog.h"
#include "lib/net/listener.h"
#include "node/common/death_notice.h"

/* An agent calls at once, or when its next heartbeat is refused, and then twice a second. */
enum {
    QUIET_MS = 1500,
    POSTMORTEM_MOST_MS = 30000
};

struct wake {
    struct node node;
    struct timer *timer;
    uint64_t end_at;
};

static void wait_for_more(struct wake *w)
{
    uint64_t quiet_at = loop_now(w->node.loop) + QUIET_MS;

    timer_at(w->timer, MIN(quiet_at, w->end_at));
}

static bool knows(void *arg, const struct fingerprint *key)
{
    return fingerprint_equal(key, key_fingerprint(((struct wake *)arg)->node.key));
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    (void)hello;
    listener_turn_away(c, QT_BYE_JOB_OVER);
    wait_for_more(arg);
}

static void finish(void *arg)
{
    loop_stop(((struct wake *)arg)->node.loop);
}

static void tell_agents(struct wake *w)
{
    static const struct listener_ops ops = {knows, admit};
    const struct endpoint *own = &w->node.ancestors[0].at.at[0];
    struct settings *settings = &w->node.settings;
    struct error err;

    settings->link_ports = (struct port_range){net_port(own), net_port(own)};

    struct listener *listener =
        listener_open(w->node.loop, w->node.key, settings, net_is_loopback(own), &ops, w, &err);
    if (!listener)
        return;
    w->end_at = loop_now(w->node.loop) + POSTMORTEM_MOST_MS;
    w->timer = timer_new(w->node.loop, finish, w);
    wait_for_more(w);
    loop_run(w->node.loop);
    timer_free(w->timer);
    listener_close(listener);
}

void leader_postmortem(struct loop *loop, const char *status)
{
    struct wake w = {.node.loop = loop};
    struct node *n = &w.node;
    struct report r;
    struct error err;

    if (death_notice_read(n, &err) == 0) {
        struct eventlog *log =
            eventlog_open(scheduler_name(n->job.scheduler), n->job.id, &n->settings);

        death_notice_describe_death(n, status, &r);
        r.task = TASK_UNKNOWN;
        eventlog_trouble(log, "host-lost", &r);
        tell_agents(&w);
        eventlog_close(log);
    }
    node_free(n);
}
