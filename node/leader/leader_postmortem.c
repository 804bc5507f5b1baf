#include "node/leader/leader_postmortem.h"

#include "lib/job/eventlog.h"
#include "lib/net/listener.h"
#include "node/common/death_notice.h"

/* An agent calls at once, or when its next heartbeat is refused, and then twice a second. */
enum {
    QUIET_MS = 1500,
    POSTMORTEM_MOST_MS = 30000
};

struct postmortem {
    struct node node;
    struct timer *timer;
    uint64_t end_at;
};

static void wait_for_more(struct postmortem *p)
{
    uint64_t quiet_at = loop_now(p->node.loop) + QUIET_MS;

    timer_at(p->timer, MIN(quiet_at, p->end_at));
}

static bool knows(void *arg, const struct fingerprint *key)
{
    return fingerprint_equal(key, key_fingerprint(((struct postmortem *)arg)->node.key));
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    (void)hello;
    listener_turn_away(c, QT_BYE_JOB_OVER);
    wait_for_more(arg);
}

static void finish(void *arg)
{
    loop_stop(((struct postmortem *)arg)->node.loop);
}

static void tell_agents(struct postmortem *p)
{
    static const struct listener_ops ops = {knows, admit, NULL};
    const struct endpoint *own = &p->node.ancestors[0].at.at[0];
    struct settings *settings = &p->node.settings;
    struct error err;

    settings->link_ports = (struct port_range){net_port(own), net_port(own)};

    struct listener *listener =
        listener_open(p->node.loop, p->node.key, settings, net_is_loopback(own), &ops, p, &err);
    if (!listener)
        return;
    p->end_at = loop_now(p->node.loop) + POSTMORTEM_MOST_MS;
    p->timer = timer_new(p->node.loop, finish, p);
    wait_for_more(p);
    loop_run(p->node.loop);
    timer_free(p->timer);
    listener_close(listener);
}

void leader_postmortem(struct loop *loop, const char *status)
{
    struct postmortem p = {.node.loop = loop};
    struct node *n = &p.node;
    struct report r;
    struct error err;

    if (death_notice_read(n, &err) == 0) {
        struct eventlog *log =
            eventlog_open(scheduler_name(n->job.scheduler), n->job.id, &n->settings);

        death_notice_describe_death(n, status, &r);
        r.task = TASK_UNKNOWN;
        eventlog_trouble(log, "host-lost", &r);
        tell_agents(&p);
        eventlog_close(log);
    }
    node_free(n);
}
