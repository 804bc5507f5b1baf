#include "diagnose/status_fetch.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/client/ticket.h"
#include "lib/net/dial.h"
#include "lib/wire/wire.h"

enum {
    FETCH_MS = 1800,
    DIAL_MS = 1700,
    IGNORED_MS = 500 /* a leader answers a key that it knows at once, and holds any other */
};

struct fetch {
    struct loop *loop;
    struct dial *dial;
    struct conn *conn;
    struct error *err;
    char host[256];    /* the one that we talk to */
    json_t *status;    /* the leader's answer */
    json_t *own_agent; /* that of the agent here, on a slave host */
};

static void ask(struct fetch *f, unsigned node)
{
    wire_put_msg(conn_out(f->conn), &(qt_msg){.node = node, .body.type = QT_ASK_STATUS});
}

static void take(struct fetch *f, const qt_msg *msg)
{
    const qt_attached *attached = &BODY(msg).attached;

    if (msg->body.type == QT_ATTACHED && attached->protocol != QT_PROTOCOL) {
        error_set(f->err, "%s: version-mismatch: another release started the job", attached->host);
        loop_stop(f->loop);
    } else if (msg->body.type == QT_ATTACHED) {
        snprintf(f->host, sizeof f->host, "%s", attached->host);
        ask(f, QT_LEADER);
        if (msg->node != QT_LEADER) {
            error_set(f->err, "%s: link-lost: the job's leader gave no answer in 2 s", f->host);
            ask(f, msg->node);
        }
    } else if (msg->body.type == QT_STATUS && msg->node != QT_LEADER && !f->own_agent) {
        f->own_agent = json_loads(BODY(msg).json, 0, NULL);
    } else if (msg->body.type == QT_STATUS && msg->node == QT_LEADER && !f->status) {
        f->status = json_loads(BODY(msg).json, 0, NULL);
        loop_stop(f->loop);
    } else if (msg->body.type == QT_FAILED) {
        const qt_report *r = &BODY(msg).report;

        error_set(f->err, "%s: %s: %s", r->host, cause_name(r->cause), r->observed);
        loop_stop(f->loop);
    }
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct fetch *f = arg;

    (void)c, (void)errnum;
    error_set(f->err, "%s: connection-reset: the job hung up; it may be ending", f->host);
    loop_stop(f->loop);
}

static void on_input(void *arg, struct conn *c)
{
    qt_msg msg;

    while (wire_take_msg(conn_in(c), &msg) == WIRE_OK) {
        take(arg, &msg);
        wire_free_msg(&msg);
    }
}

static const struct conn_ops ops = {NULL, on_input, NULL, on_closed};

static void on_deadline(void *arg)
{
    loop_stop(arg);
}

/* Until something better is known, ERR is what silence means. */
static void run(struct fetch *f)
{
    struct timer *deadline = timer_new(f->loop, on_deadline, f->loop);

    error_set(f->err, "%s: agent-stalled: the job gave no answer in 2 s", f->host);
    timer_in(deadline, FETCH_MS);
    loop_run(f->loop);
    timer_free(deadline);
    dial_cancel(f->dial);
    conn_free(f->conn);
    loop_free(f->loop);
}

static json_t *own_host_alone(const struct fetch *f, const struct job *job)
{
    json_t *host = json_pack("{s:o, s:s, s:b}", "host", json_text(f->host), "state", "silent",
                             "answered", true);

    json_object_update(host, f->own_agent);
    return json_pack("{s:i, s:o, s:s, s:[o]}", "version", STATUS_JSON_VERSION, "job",
                     json_text(job->id), "scheduler", scheduler_name(job->scheduler), "hosts",
                     host);
}

json_t *fetch_here(const struct job *job, struct error *err)
{
    const qt_msg attach = {.body = {QT_ATTACH, {.attach = {QT_PROTOCOL, QT_ROLE_OUTSIDE}}}};
    int fd = rendezvous_connect(job, err);

    if (fd < 0)
        return NULL;
    struct fetch f = {.loop = loop_new(), .err = err};

    gethostname(f.host, sizeof f.host - 1);
    f.conn = conn_plain(f.loop, fd, &ops, &f);
    wire_put_msg(conn_out(f.conn), &attach);
    run(&f);
    if (!f.status && f.own_agent)
        f.status = own_host_alone(&f, job);
    json_decref(f.own_agent);
    return f.status;
}

static void on_dialled(void *arg, const struct dial_result *result)
{
    struct fetch *f = arg;

    f->dial = NULL;
    f->conn = result->conn;
    if (f->conn && result->answer->type == QT_WELCOME) {
        conn_hand_over(f->conn, &ops, f);
        return;
    }
    if (f->conn)
        error_set(f->err, "%s: limit-reached: the job is ending, or too many ask for its status",
                  f->host);
    else if (result->wrong_key)
        error_set(f->err, "%s: auth-failed: %s. The job's leader has probably ended", f->host,
                  result->failure);
    else if (result->unanswered_ms >= IGNORED_MS)
        error_set(f->err,
                  "%s: auth-failed: the job's leader proved its own key and has not accepted the "
                  "ticket's. The ticket was probably altered",
                  f->host);
    else
        error_set(f->err,
                  "%s: link-blocked: the job's leader was not reached (%s). It may have been "
                  "killed or stopped, or a firewall may need link.ports",
                  f->host, result->failure);
    loop_stop(f->loop);
}

json_t *fetch_by_ticket(const char *job_id, struct error *err)
{
    struct ticket ticket;

    if (ticket_read(job_id, &ticket, err) < 0)
        return NULL;
    struct fetch f = {.loop = loop_new(), .err = err};
    const struct dial_request request = {.key = ticket.key,
                                         .expected = ticket.leader,
                                         .to = ticket.at,
                                         .hello = {.protocol = QT_PROTOCOL},
                                         .timeout_ms = DIAL_MS};

    snprintf(f.host, sizeof f.host, "%s", ticket.host);
    f.dial = dial_start(f.loop, &request, on_dialled, &f);
    run(&f);
    key_free(ticket.key);
    return f.status;
}
