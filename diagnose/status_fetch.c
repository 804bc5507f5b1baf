#include "diagnose/status_fetch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnose/root_call.h"
#include "lib/client/remote_task.h"
#include "lib/client/rendezvous.h"
#include "lib/client/ticket.h"
#include "lib/net/dial.h"
#include "lib/wire/wire.h"
#include "plugin/common/submit.h"

enum {
    FETCH_MS = 1800,
    DIAL_MS = 1700
};

struct fetch {
    struct loop *loop;
    struct dial *dial;
    struct root_call *root_call;
    struct conn *conn;
    struct remote *remote;
    struct error *err;
    char host[256];    /* the one that we talk to */
    json_t *status;    /* the leader's answer */
    json_t *own_agent; /* that of the agent here, on a slave host */
};

static struct buf *output_of(void *arg)
{
    return conn_out(((struct fetch *)arg)->conn);
}

static void on_leader_status(void *arg, const qt_msg *answer)
{
    struct fetch *f = arg;
    const qt_report *r = &BODY(answer).report;

    if (answer->body.type == QT_STATUS)
        f->status = json_loads(BODY(answer).json, 0, NULL);
    else if (answer->body.type == QT_FAILED)
        error_set(f->err, "%s: %s: %s", r->host, cause_name(r->cause), r->observed);
    loop_stop(f->loop);
}

static void on_agent_status(void *arg, const qt_msg *answer)
{
    struct fetch *f = arg;

    if (answer->body.type == QT_STATUS)
        f->own_agent = json_loads(BODY(answer).json, 0, NULL);
}

static void attached(struct fetch *f, unsigned node, const qt_attached *to)
{
    const qt_body question = {.type = QT_ASK_STATUS};

    if (to->protocol != QT_PROTOCOL) {
        error_set(f->err, "%s: version-mismatch: another release started the job", to->host);
        loop_stop(f->loop);
        return;
    }
    snprintf(f->host, sizeof f->host, "%s", to->host);
    f->remote = remote_create(node, output_of, f);
    remote_ask(f->remote, QT_LEADER, question, on_leader_status, f);
    if (node != QT_LEADER) {
        error_set(f->err, "%s: link-lost: the job's leader gave no answer in 2 s", f->host);
        remote_ask(f->remote, node, question, on_agent_status, f);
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
    struct fetch *f = arg;
    qt_msg msg;

    while (wire_take_msg(conn_in(c), &msg) == WIRE_OK) {
        if (f->remote)
            remote_take(f->remote, &msg);
        else if (msg.body.type == QT_ATTACHED)
            attached(f, msg.node, &BODY(&msg).attached);
        else /* a ticket's holder is told without asking */
            on_leader_status(f, &msg);
        wire_free_msg(&msg);
    }
}

static const struct conn_ops ops = {NULL, on_input, NULL, on_closed};

static void on_deadline(void *arg)
{
    loop_stop(arg);
}

/* Until something better is known, ERR is what silence means. */
static void expect_silence(struct fetch *f)
{
    error_set(f->err, "%s: agent-stalled: the job gave no answer in 2 s", f->host);
}

static void run(struct fetch *f)
{
    struct timer *deadline = timer_new(f->loop, on_deadline, f->loop);

    if (!f->root_call)
        expect_silence(f);
    timer_in(deadline, FETCH_MS);
    loop_run(f->loop);
    timer_free(deadline);
    dial_cancel(f->dial);
    root_call_free(f->root_call);
    remote_destroy(f->remote);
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

/* Takes FD, which leads to the job's leader or agent on this host. */
static json_t *fetch_over(int fd, const struct job *job, struct error *err)
{
    const qt_msg attach = {.body = {QT_ATTACH, {.attach = {QT_PROTOCOL, QT_ROLE_OUTSIDE}}}};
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

/* Fails with ENOENT if it has neither. */
static json_t *fetch_here(const struct job *job, struct error *err)
{
    int fd = rendezvous_connect(job, err);

    return fd < 0 ? NULL : fetch_over(fd, job, err);
}

static void on_root_call(void *arg, struct conn *c)
{
    struct fetch *f = arg;

    f->conn = c;
    if (c) {
        expect_silence(f);
        conn_hand_over(c, &ops, f);
    } else {
        loop_stop(f->loop);
    }
}

static json_t *fetch_by_root_call(const struct root_route *route, struct error *err)
{
    struct fetch f = {.loop = loop_new(), .err = err};

    snprintf(f.host, sizeof f.host, "%s", route->host);
    f.root_call = root_call_start(f.loop, route, on_root_call, &f, err);
    run(&f);
    return f.status;
}

/* Whose job it is, is not left to the job to say. */
static json_t *fetch_as_root(const char *name, struct error *err)
{
    struct root_route *route = root_route_find(name, err);
    json_t *status = !route          ? NULL
                     : route->fd < 0 ? fetch_by_root_call(route, err)
                                     : fetch_over(route->fd, &route->job, err);

    if (status)
        json_put_count(status, "uid", route->owner);
    root_route_free(route);
    return status;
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
    ticket_explain(f->host, result, f->err);
    loop_stop(f->loop);
}

static json_t *fetch_by_ticket(const char *job_id, struct error *err)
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

/* Needs no home directory. */
static json_t *fetch_named_here(const char *name, struct error *err)
{
    struct job job = {0};

    snprintf(job.id, sizeof job.id, "%s", name);
    for (job.scheduler = 0; job.scheduler < SCHEDULER_COUNT; job.scheduler++) {
        json_t *status = fetch_here(&job, err);

        if (status || err->errnum != ENOENT)
            return status;
    }
    return NULL;
}

static void refuse_choice(const char *name, const struct strv *ids, struct error *err)
{
    if (ids->count)
        ticket_refuse_choice(ids, err);
    else if (name)
        error_set(err,
                  "job %s is not running, has launched nothing through qtether yet, or does not "
                  "share this home directory; after its end, try 'qtether why %s'",
                  name, name);
    else
        error_set(err, "this is not inside a job, and none of yours is running under qtether");
}

/* NAME may be NULL. */
static json_t *fetch_from_afar(const char *name, struct error *err)
{
    struct strv ids = {0};
    json_t *status = NULL;

    ticket_list(name, &ids);
    if (ids.count == 1)
        status = fetch_by_ticket(ids.v[0], err);
    else if (name && !ids.count && geteuid() == 0)
        status = fetch_as_root(name, err);
    else
        refuse_choice(name, &ids, err);
    if (!status && err->errnum == ENOENT && !ids.count && geteuid() == 0 && !scheduler_of_host())
        refuse_choice(name, &ids, err);
    strv_free(&ids);
    return status;
}

json_t *status_fetch(const char *name, struct error *err)
{
    struct job own;
    json_t *status = NULL;

    err->errnum = ENOENT;
    if (job_from_environment(&own) && (!name || !strcmp(name, own.id))) {
        name = own.id;
        status = fetch_here(&own, err);
    } else if (name) {
        status = fetch_named_here(name, err);
    }
    return status || err->errnum != ENOENT ? status : fetch_from_afar(name, err);
}
