#include "node/common/requests.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "lib/util/clock.h"

enum {
    BACKLOG_MAX = 64 * 1024 * 1024, /* of launches for one host; more are refused */
    OVERRUN = 8 * BACKLOG_MAX,      /* of any messages */
    SLACK_MS = 3000,                /* so that the leader's report comes before our deadline */
};

struct open_request {
    TAILQ_ENTRY(open_request) entry, by_age;
    struct request_target *target;
    unsigned client, tag;
    struct buf held; /* the message, until it is sent */
    uint64_t deadline;
};

struct request_target {
    struct requests *all;
    unsigned node;
    char *host; /* once the leader has told us of it */
    qt_host_state state;
    struct report *report; /* what is wrong, if anything */
    size_t held_bytes;
    TAILQ_HEAD(, open_request) requests;
};

struct requests {
    struct requests_config config;
    const struct requests_ops *ops;
    void *arg;
    struct request_target **targets; /* by node, made on first use */
    TAILQ_HEAD(, open_request) by_age;
    uint64_t spared_until; /* after a suspension */
};

static struct request_target *target_of(struct requests *q, unsigned node)
{
    struct request_target *t = q->targets[node];

    if (!t) {
        t = q->targets[node] = xcalloc(1, sizeof *t);
        t->all = q;
        t->node = node;
        t->state = node == QT_LEADER || node == q->config.self ? QT_HOST_UP : QT_HOST_IDLE;
        TAILQ_INIT(&t->requests);
    }
    return t;
}

static void request_free(struct open_request *r)
{
    TAILQ_REMOVE(&r->target->requests, r, entry);
    TAILQ_REMOVE(&r->target->all->by_age, r, by_age);
    r->target->held_bytes -= r->held.len;
    buf_free(&r->held);
    free(r);
}

/* CLIENT 0 stands for all that use the target. */
static void tell(struct request_target *t, unsigned client, unsigned tag, qt_msg_type type,
                 const struct report *report, enum task_fate fate)
{
    qt_msg msg = {t->node, client, true, tag, {type, {.report = wire_from_report(report)}}};

    BODY(&msg).report.task = fate;
    (client ? t->all->ops->to_client : t->all->ops->to_users)(t->all->arg, &msg);
}

static void fail(struct open_request *r, const struct report *report)
{
    tell(r->target, r->client, r->tag, QT_FAILED, report,
         r->held.len ? TASK_NOT_STARTED : TASK_UNKNOWN);
    request_free(r);
}

static void expire(struct open_request *r)
{
    const struct requests *q = r->target->all;
    struct report report;

    if (r->target->report) {
        fail(r, r->target->report);
        return;
    }

    bool linked = q->ops->has_way_up(q->arg);
    report_init(&report, CAUSE_LINK_LOST,
                linked && r->target->host ? r->target->host : q->config.host,
                "a request from %s got no answer in %u s%s", q->config.host,
                (unsigned)(q->config.timeout_ms / 1000),
                linked ? "" : ", and its link to the rest of the job is down");
    REPORT_SET(report.check, "qtether status %s", q->config.job_id);
    fail(r, &report);
}

uint64_t requests_due(const struct requests *q)
{
    const struct open_request *oldest = TAILQ_FIRST(&q->by_age);

    return oldest ? MAX(oldest->deadline, q->spared_until) : NEVER;
}

void requests_expire(struct requests *q, uint64_t now)
{
    if (now < q->spared_until)
        return;
    for (struct open_request *r = TAILQ_FIRST(&q->by_age), *next; r && now >= r->deadline;
         r = next) {
        next = TAILQ_NEXT(r, by_age);
        expire(r);
    }
}

void requests_suspend(struct requests *q, bool suspended, uint64_t now)
{
    q->spared_until = suspended ? NEVER : now + q->config.timeout_ms + SLACK_MS;
}

static struct open_request *request_new(struct request_target *t, const qt_msg *msg, uint64_t now)
{
    struct open_request *r = xcalloc(1, sizeof *r);

    *r = (struct open_request){.target = t, .client = msg->client, .tag = msg->tag};
    r->deadline = now + t->all->config.timeout_ms + SLACK_MS;
    TAILQ_INSERT_TAIL(&t->requests, r, entry);
    TAILQ_INSERT_TAIL(&t->all->by_age, r, by_age);
    return r;
}

static void hold(struct request_target *t, const qt_msg *msg, uint64_t now)
{
    struct open_request *r = request_new(t, msg, now);
    qt_msg want = {.node = QT_LEADER, .body = {QT_WANT_HOST, {.wanted = t->node}}};

    wire_put_msg(&r->held, msg);
    t->held_bytes += r->held.len;
    if (t->state == QT_HOST_IDLE || t->state == QT_HOST_FAILED) {
        t->state = QT_HOST_STARTING;
        t->all->ops->to_node(t->all->arg, &want);
    } else if (t->report) {
        tell(t, msg->client, msg->tag, QT_NOTICE, t->report, TASK_NOT_STARTED);
    }
}

static bool is_request(qt_msg_type type)
{
    return type == QT_LAUNCH || type == QT_RESOLVE || type == QT_ASK_HOSTS ||
           type == QT_ASK_STATUS || type >= QT_NEW_REQUESTS;
}

static bool needs_an_agent(qt_msg_type type)
{
    return type == QT_LAUNCH || type == QT_TAP || type == QT_SIGNAL_STEP || type == QT_FIND_PORT;
}

bool requests_send(struct requests *q, const qt_msg *msg, uint64_t now)
{
    struct request_target *t = target_of(q, msg->node);
    bool launch = needs_an_agent(msg->body.type);
    struct report report;

    if (msg->body.type == QT_UNKNOWN_MSG) {
        wire_explain_unknown(msg, q->config.host, &report);
        tell(t, msg->client, msg->tag, QT_FAILED, &report, TASK_NOT_STARTED);
    } else if (t->state == QT_HOST_GONE) {
        if (is_request(msg->body.type))
            tell(t, msg->client, msg->tag, QT_FAILED, t->report, TASK_NOT_STARTED);
    } else if (launch && t->held_bytes + q->ops->backlog(q->arg, t->node) > BACKLOG_MAX) {
        report_init(&report, CAUSE_LIMIT_REACHED, q->config.host,
                    "over %d MiB are already waiting to go from here to that host",
                    BACKLOG_MAX >> 20);
        tell(t, msg->client, msg->tag, QT_FAILED, &report, TASK_NOT_STARTED);
    } else if (launch && t->state != QT_HOST_UP) {
        hold(t, msg, now);
    } else if (q->ops->backlog(q->arg, t->node) > OVERRUN) {
        return false;
    } else {
        if (is_request(msg->body.type))
            request_new(t, msg, now);
        q->ops->to_node(q->arg, msg);
    }
    return true;
}

void requests_answered(struct requests *q, const qt_msg *answer)
{
    struct open_request *r;

    if (answer->body.type == QT_OUTPUT || answer->body.type == QT_CREDIT ||
        answer->body.type == QT_START_AGENT)
        return;
    TAILQ_FOREACH (r, &target_of(q, answer->node)->requests, entry) {
        if (r->client == answer->client && r->tag == answer->tag && !r->held.len) {
            request_free(r);
            return;
        }
    }
}

static void send_held(struct request_target *t)
{
    struct open_request *r;
    qt_msg msg;

    TAILQ_FOREACH (r, &t->requests, entry) {
        if (wire_take_msg(&r->held, &msg) == WIRE_OK) {
            t->all->ops->to_node(t->all->arg, &msg);
            wire_free_msg(&msg);
            buf_free(&r->held);
        }
    }
    t->held_bytes = 0;
}

static void fail_all(struct request_target *t)
{
    for (struct open_request *r = TAILQ_FIRST(&t->requests), *next; r; r = next) {
        next = TAILQ_NEXT(r, entry);
        fail(r, t->report);
    }
}

static void keep_report(struct request_target *t, const qt_report *wire)
{
    free(t->report);
    t->report = wire ? xcalloc(1, sizeof *t->report) : NULL;
    if (wire)
        wire_to_report(wire, t->report);
}

void requests_news(struct requests *q, const qt_host_news *news)
{
    bool understood = news->state < QT_HOST_GONE || (news->state == QT_HOST_GONE && news->report);

    if (!understood || news->about > q->config.hosts || news->about == q->config.self)
        return;

    struct request_target *t = target_of(q, news->about);
    bool known = t->report && news->report && t->report->cause == news->report->cause;

    if (!t->host && *news->host)
        t->host = xstrdup(news->host);
    t->state = news->state;
    keep_report(t, news->report);
    if (t->state == QT_HOST_UP) {
        send_held(t);
    } else if (t->report && t->state == QT_HOST_FAILED) {
        fail_all(t);
        keep_report(t, NULL);
    } else if (t->report && t->state == QT_HOST_GONE) {
        fail_all(t);
        tell(t, 0, 0, QT_HOST_LOST, t->report, TASK_STARTED);
        q->ops->forget(q->arg, t->node);
    } else if (t->report && !known) {
        tell(t, 0, 0, QT_NOTICE, t->report, t->report->task);
    }
}

void requests_client_gone(struct requests *q, unsigned node, unsigned client)
{
    struct request_target *t = target_of(q, node);

    for (struct open_request *r = TAILQ_FIRST(&t->requests), *next; r; r = next) {
        next = TAILQ_NEXT(r, entry);
        if (r->client == client)
            request_free(r);
    }
    if (t->state == QT_HOST_UP || t->state == QT_HOST_SILENT)
        q->ops->to_node(q->arg,
                        &(qt_msg){.node = node, .client = client, .body.type = QT_CLIENT_GONE});
}

struct requests *requests_new(const struct requests_config *config, const struct requests_ops *ops,
                              void *arg)
{
    struct requests *q = xcalloc(1, sizeof *q);

    *q = (struct requests){.config = *config, .ops = ops, .arg = arg};
    q->targets = xcalloc(config->hosts + 1, sizeof(struct request_target *));
    TAILQ_INIT(&q->by_age);
    return q;
}

void requests_free(struct requests *q)
{
    for (unsigned node = 0; node <= q->config.hosts; node++) {
        struct request_target *t = q->targets[node];

        if (!t)
            continue;
        for (struct open_request *r = TAILQ_FIRST(&t->requests), *next; r; r = next) {
            next = TAILQ_NEXT(r, entry);
            request_free(r);
        }
        free(t->report);
        free(t->host);
        free(t);
    }
    free(q->targets);
    free(q);
}
