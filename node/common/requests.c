#include "node/common/requests.h"

#include <stdlib.h>
#include <sys/queue.h>

enum {
    BACKLOG_MAX = 64 * 1024 * 1024, /* of launches for one host; more are refused */
    OVERRUN = 8 * BACKLOG_MAX,      /* of any messages */
    SLACK_MS = 3000,                /* so that the leader's report comes before our deadline */
};

struct request {
    TAILQ_ENTRY(request) entry;
    struct target *target;
    unsigned client, tag;
    struct buf held; /* the message, until it is sent */
    struct timer *deadline;
};

struct target {
    struct requests *all;
    unsigned node;
    qt_host_state state;
    struct report *report; /* what is wrong, if anything */
    size_t held_bytes;
    TAILQ_HEAD(, request) requests;
};

struct requests {
    struct node *node;
    const struct requests_ops *ops;
    void *arg;
    struct target **targets; /* by node, made on first use */
};

static struct target *target_of(struct requests *q, unsigned node)
{
    struct target *t = q->targets[node];

    if (!t) {
        t = q->targets[node] = xcalloc(1, sizeof *t);
        t->all = q;
        t->node = node;
        t->state = node == QT_LEADER || node == q->node->id ? QT_HOST_UP : QT_HOST_IDLE;
        TAILQ_INIT(&t->requests);
    }
    return t;
}

static void request_free(struct request *r)
{
    TAILQ_REMOVE(&r->target->requests, r, entry);
    r->target->held_bytes -= r->held.len;
    buf_free(&r->held);
    timer_free(r->deadline);
    free(r);
}

/* CLIENT 0 stands for all that use the target. */
static void tell(struct target *t, unsigned client, unsigned tag, qt_msg_type type,
                 const struct report *report, enum task_fate fate)
{
    qt_msg msg = {t->node, client, true, tag, {type, {.report = wire_from_report(report)}}};

    BODY(&msg).report.task = fate;
    (client ? t->all->ops->to_client : t->all->ops->to_users)(t->all->arg, &msg);
}

static void fail(struct request *r, const struct report *report)
{
    tell(r->target, r->client, r->tag, QT_FAILED, report,
         r->held.len ? TASK_NOT_STARTED : TASK_UNKNOWN);
    request_free(r);
}

static void on_deadline(void *arg)
{
    struct request *r = arg;
    const struct node *n = r->target->all->node;
    struct report report;

    if (n->suspended ||
        (n->continued_at && loop_now(n->loop) < n->continued_at + n->settings.launch_timeout)) {
        timer_in(r->deadline, SLACK_MS);
        return;
    }
    if (r->target->report) {
        fail(r, r->target->report);
        return;
    }
    report_init(&report, CAUSE_LINK_LOST, n->host,
                "a request from this host got no answer in %u s%s",
                (unsigned)(n->settings.launch_timeout / 1000),
                tree_has_way_up(n->tree) ? "" : ", and its link to the rest of the job is down");
    REPORT_SET(report.check, "qtether status %s", n->job.id);
    fail(r, &report);
}

static struct request *request_new(struct target *t, const qt_msg *msg)
{
    struct node *n = t->all->node;
    struct request *r = xcalloc(1, sizeof *r);

    *r = (struct request){.target = t, .client = msg->client, .tag = msg->tag};
    r->deadline = timer_new(n->loop, on_deadline, r);
    timer_in(r->deadline, n->settings.launch_timeout + SLACK_MS);
    TAILQ_INSERT_TAIL(&t->requests, r, entry);
    return r;
}

static void hold(struct target *t, const qt_msg *msg)
{
    struct request *r = request_new(t, msg);

    wire_put_msg(&r->held, msg);
    t->held_bytes += r->held.len;
    if (t->state == QT_HOST_IDLE || t->state == QT_HOST_FAILED) {
        t->state = QT_HOST_STARTING;
        node_tell(t->all->node, QT_LEADER, (qt_body){QT_WANT_HOST, {.wanted = t->node}});
    } else if (t->report) {
        tell(t, msg->client, msg->tag, QT_NOTICE, t->report, TASK_NOT_STARTED);
    }
}

static bool is_request(qt_msg_type type)
{
    return type == QT_LAUNCH || type == QT_RESOLVE || type == QT_ASK_HOSTS || type == QT_ASK_STATUS;
}

bool requests_send(struct requests *q, const qt_msg *msg)
{
    struct target *t = target_of(q, msg->node);
    bool launch = msg->body.type == QT_LAUNCH;
    struct report report;

    if (t->state == QT_HOST_GONE) {
        if (is_request(msg->body.type))
            tell(t, msg->client, msg->tag, QT_FAILED, t->report, TASK_NOT_STARTED);
    } else if (launch && t->held_bytes + tree_backlog(q->node->tree, t->node) > BACKLOG_MAX) {
        report_init(&report, CAUSE_LIMIT_REACHED, q->node->host,
                    "over %d MiB are already waiting to go from here to that host",
                    BACKLOG_MAX >> 20);
        tell(t, msg->client, msg->tag, QT_FAILED, &report, TASK_NOT_STARTED);
    } else if (launch && t->state != QT_HOST_UP) {
        hold(t, msg);
    } else if (tree_backlog(q->node->tree, t->node) > OVERRUN) {
        return false;
    } else {
        if (is_request(msg->body.type))
            request_new(t, msg);
        tree_send(q->node->tree, msg);
    }
    return true;
}

void requests_answered(struct requests *q, const qt_msg *answer)
{
    struct request *r;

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

static void send_held(struct target *t)
{
    struct request *r;
    qt_msg msg;

    TAILQ_FOREACH (r, &t->requests, entry) {
        if (wire_take_msg(&r->held, &msg) == WIRE_OK) {
            tree_send(t->all->node->tree, &msg);
            wire_free_msg(&msg);
            buf_free(&r->held);
        }
    }
    t->held_bytes = 0;
}

static void fail_all(struct target *t)
{
    for (struct request *r = TAILQ_FIRST(&t->requests), *next; r; r = next) {
        next = TAILQ_NEXT(r, entry);
        fail(r, t->report);
    }
}

static void keep_report(struct target *t, const qt_report *wire)
{
    free(t->report);
    t->report = wire ? xcalloc(1, sizeof *t->report) : NULL;
    if (wire)
        wire_to_report(wire, t->report);
}

void requests_news(struct requests *q, const qt_host_news *news)
{
    if (news->about > q->node->hosts || news->about == q->node->id)
        return;

    struct target *t = target_of(q, news->about);
    bool known = t->report && news->report && t->report->cause == news->report->cause;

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
        tree_forget(q->node->tree, t->node);
    } else if (t->report && !known) {
        tell(t, 0, 0, QT_NOTICE, t->report, t->report->task);
    }
}

void requests_client_gone(struct requests *q, unsigned node, unsigned client)
{
    struct target *t = target_of(q, node);

    for (struct request *r = TAILQ_FIRST(&t->requests), *next; r; r = next) {
        next = TAILQ_NEXT(r, entry);
        if (r->client == client)
            request_free(r);
    }
    if (t->state == QT_HOST_UP || t->state == QT_HOST_SILENT)
        tree_send(q->node->tree,
                  &(qt_msg){.node = node, .client = client, .body.type = QT_CLIENT_GONE});
}

struct requests *requests_new(struct node *n, const struct requests_ops *ops, void *arg)
{
    struct requests *q = xcalloc(1, sizeof *q);

    *q = (struct requests){n, ops, arg, xcalloc(n->hosts + 1, sizeof(struct target *))};
    return q;
}

void requests_free(struct requests *q)
{
    for (unsigned node = 0; node <= q->node->hosts; node++) {
        struct target *t = q->targets[node];

        if (!t)
            continue;
        for (struct request *r = TAILQ_FIRST(&t->requests), *next; r; r = next) {
            next = TAILQ_NEXT(r, entry);
            request_free(r);
        }
        free(t->report);
        free(t);
    }
    free(q->targets);
    free(q);
}
