#include "plugin/gridengine/rsh/rsh_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/gridengine/rsh/pair_auth.h"

enum {
    REDIAL_MS = 250,
    KEEP_ALIVE_S = 60,
    CLOSE_WAIT_MS = 5000
};

struct rsh_client {
    struct loop *loop;
    struct rsh_request request;
    char *task;
    const struct rsh_ops *ops;
    void *arg;
    uint64_t began;
    struct timer *redial, *patience, *more, *last;
    struct connector *reach;
    struct pair_auth *proof;
    struct conn *conn;
    struct key *key; /* anonymous, since MUNGE proves the user */
    int cancelled;   /* the last signal */
    bool reached, started, exited, finishing;
};

static void disconnect(struct rsh_client *c)
{
    timer_at(c->redial, NEVER);
    timer_at(c->patience, NEVER);
    timer_at(c->more, NEVER);
    connector_free(c->reach);
    pair_auth_free(c->proof);
    conn_free(c->conn);
    c->reach = NULL;
    c->proof = NULL;
    c->conn = NULL;
}

static void fail(struct rsh_client *c, const struct report *r, bool may_pass)
{
    disconnect(c);
    c->ops->failed(c->arg, r, may_pass);
}

static void send_body(struct rsh_client *c, rsh_body body)
{
    if (c->conn && !c->finishing)
        rsh_put(conn_out(c->conn), body);
}

static void on_closed(void *arg, struct conn *conn, int errnum)
{
    struct rsh_client *c = arg;
    struct report r;

    if (c->exited) {
        disconnect(c);
        return;
    }
    connector_explain_end(&r, &c->request.target,
                          c->started ? "running the task" : "starting the task", conn_fd(conn),
                          errnum);
    r.task = c->started ? TASK_STARTED : TASK_UNKNOWN;
    fail(c, &r, true);
}

static void take_message(struct rsh_client *c, const rsh_msg *msg)
{
    const rsh_output *output = &msg->body.rsh_body_u.output;
    rsh_msg_type type = msg->body.type;

    if (type == RSH_STARTED || type == RSH_CREDIT) {
        c->started = true;
        if (c->ops->credit)
            c->ops->credit(c->arg, type == RSH_CREDIT ? msg->body.rsh_body_u.credit
                                                      : msg->body.rsh_body_u.started.credit);
    } else if (type == RSH_OUTPUT && (output->stream == 1 || output->stream == 2)) {
        c->ops->output(c->arg, output->stream, output->data.qt_data_val, output->data.qt_data_len);
    } else if (type == RSH_TERMINAL && c->ops->terminal) {
        c->ops->terminal(c->arg);
    } else if (type == RSH_EXITED) {
        c->exited = true;
        c->ops->exited(c->arg, (int)msg->body.rsh_body_u.exited.status);
    } else {
        on_closed(c, c->conn, EPROTO);
    }
}

/* One message a turn, since the owner may free C on hearing of it. */
static void take_input(void *arg)
{
    struct rsh_client *c = arg;
    rsh_msg msg;

    if (c->exited)
        return;

    enum wire_result result = rsh_take(conn_in(c->conn), &msg);
    if (result == WIRE_BAD) {
        on_closed(c, c->conn, EPROTO);
    } else if (result == WIRE_OK) {
        timer_soon(c->more);
        take_message(c, &msg);
        rsh_free_msg(&msg);
    }
}

static void on_input(void *arg, struct conn *conn)
{
    (void)conn;
    take_input(arg);
}

static void on_proved(void *arg, struct conn *conn)
{
    static const struct conn_ops conn_ops = {.input = on_input, .closed = on_closed};
    struct rsh_client *c = arg;
    const char *term = c->request.term;
    rsh_launch launch = {.term = term && strlen(term) <= RSH_TERM_MAX ? (char *)term : "",
                         .window = c->request.window,
                         .one = 1,
                         .wants_input = c->request.wants_input};

    disconnect(c);
    c->reached = true;
    c->conn = conn;
    conn_hand_over(conn, &conn_ops, c);
    connector_keep_alive(conn_fd(conn), KEEP_ALIVE_S);
    launch.flags = (c->request.shell ? RSH_LAUNCH_SHELL : 0) |
                   (c->request.unattended ? RSH_LAUNCH_UNATTENDED : 0) |
                   (c->ops->terminal ? RSH_LAUNCH_KNOWS_TERMINALS : 0);
    if (c->cancelled)
        rsh_send_signal(c, c->cancelled);
    else
        send_body(c, (rsh_body){RSH_LAUNCH, {.launch = launch}});
}

/* The shepherd may still be waiting, also after a reset: our last ACK may not have reached it. */
static void try_again(struct rsh_client *c, const struct report *r)
{
    bool refused = r->cause == CAUSE_CONNECT_REFUSED || r->cause == CAUSE_CONNECTION_RESET;

    if (loop_now(c->loop) - c->began >= (refused ? c->request.refusal_ms : SHEPHERD_WAIT_MS)) {
        fail(c, r, true);
        return;
    }
    disconnect(c);
    timer_in(c->redial, REDIAL_MS);
    c->ops->trouble(c->arg, r);
}

static void explain_silence(const struct rsh_client *c, struct report *r, int fd)
{
    const struct connector_target *t = &c->request.target;

    report_init(r, CAUSE_DAEMON_STALLED, t->host,
                "rsh_daemon on %s took the connection but has not proved its user",
                net_text(&t->address).s);
    connector_describe(r, t, "rsh handshake", fd);
    REPORT_SET(r->likely, "munged or the user look-up hangs, or the network loses packets");
    REPORT_SET(r->check, "on both hosts: munge -n | unmunge");
}

static void explain_objection(const struct rsh_client *c, struct report *r,
                              const struct pair_auth_failure *f)
{
    const struct connector_target *t = &c->request.target;

    if (f->kind == PAIR_AUTH_REFUSED)
        report_init(r, f->objection.cause, t->host, "rsh_daemon refused: %s", f->objection.text);
    else
        report_init(r, f->objection.cause, t->host, "on the sender, %s: %s", t->from,
                    f->objection.text);
    connector_describe(r, t, "rsh handshake", f->fd);
    if (r->cause == CAUSE_AUTH_FAILED) {
        REPORT_SET(r->likely, "munged is down, or the hosts differ in MUNGE key, clock or uids");
        REPORT_SET(r->check, "munge -n on %s, and give its output to unmunge on %s", t->from,
                   t->host);
    } else if (r->cause == CAUSE_ACCOUNT_DENIED) {
        REPORT_SET(r->check, "for the administrator: the authentication log of %s", t->host);
    }
}

static void on_unproved(void *arg, const struct pair_auth_failure *f)
{
    struct rsh_client *c = arg;
    const struct connector_target *t = &c->request.target;
    bool foreign = f->kind == PAIR_AUTH_CUT_OFF && f->errnum == EPROTO && !f->secured;
    bool may_pass = true;
    struct report r;

    c->reached = f->secured || foreign;
    if (foreign) {
        report_init(&r, CAUSE_VERSION_MISMATCH, t->host, "the rsh_daemon on %s is not qtether's",
                    net_text(&t->address).s);
        connector_describe(&r, t, "rsh handshake", f->fd);
        REPORT_SET(r.check, "qconf -sconf %s", t->host);
        may_pass = false;
    } else if (f->kind == PAIR_AUTH_CUT_OFF) {
        connector_explain_end(&r, t, "rsh handshake", f->fd, f->errnum);
    } else if (f->kind == PAIR_AUTH_SILENT) {
        explain_silence(c, &r, f->fd);
    } else {
        explain_objection(c, &r, f);
        may_pass = f->objection.may_pass;
    }
    if (c->reached)
        fail(c, &r, may_pass);
    else
        try_again(c, &r);
}

static void lose_patience(void *arg)
{
    struct rsh_client *c = arg;
    struct report r;

    explain_silence(c, &r, -1);
    c->ops->trouble(c->arg, &r);
}

static void on_connected(void *arg, int fd, const struct endpoint *address)
{
    static const struct pair_auth_ops pair_auth_ops = {on_proved, on_unproved};
    struct rsh_client *c = arg;

    c->request.target.address = *address;
    c->proof = pair_auth_start(c->loop, fd, c->key, false, c->task, &pair_auth_ops, c);
    timer_in(c->patience, c->request.target.patience_ms);
}

static void on_reach_slow(void *arg, const struct report *r)
{
    struct rsh_client *c = arg;

    c->ops->trouble(c->arg, r);
}

static void on_reach_failed(void *arg, const struct report *cause, bool may_pass)
{
    struct report r = *cause;

    if (r.cause == CAUSE_CONNECT_REFUSED)
        REPORT_SET(r.likely, "a firewall rejects the port, or another client took the shepherd's "
                             "one connection");
    if (may_pass)
        try_again(arg, &r);
    else
        fail(arg, &r, false);
}

static void dial(void *arg)
{
    static const struct connector_ops connector_ops = {on_connected, on_reach_slow,
                                                       on_reach_failed};
    struct rsh_client *c = arg;
    struct error err;
    struct report r;

    if (!c->key && !(c->key = key_anonymous(&err))) {
        report_init(&r, CAUSE_UNKNOWN, c->request.target.host, "%s", err.text);
        fail(c, &r, false);
        return;
    }
    c->reach = connector_start(c->loop, &c->request.target, &connector_ops, c);
}

static void finished(void *arg)
{
    struct rsh_client *c = arg;

    c->conn = NULL;
    c->ops->finished(c->arg);
}

struct rsh_client *rsh_start(struct loop *loop, const struct rsh_request *request,
                             const struct rsh_ops *ops, void *arg)
{
    struct rsh_client *c = xcalloc(1, sizeof *c);

    *c = (struct rsh_client){.loop = loop, .request = *request, .ops = ops, .arg = arg};
    c->task = xstrdup(request->task);
    c->began = loop_now(loop);
    c->redial = timer_new(loop, dial, c);
    c->patience = timer_new(loop, lose_patience, c);
    c->more = timer_new(loop, take_input, c);
    c->last = timer_new(loop, finished, c);
    timer_soon(c->redial);
    return c;
}

void rsh_send_input(struct rsh_client *c, const char *data, size_t len)
{
    send_body(c, (rsh_body){RSH_INPUT, {.input = {(u_int)len, (char *)data}}});
}

void rsh_send_signal(struct rsh_client *c, int sig)
{
    send_body(c, (rsh_body){RSH_SIGNAL, {.signal = (u_int)sig}});
    c->cancelled = sig;
}

void rsh_send_window(struct rsh_client *c, rsh_window window)
{
    send_body(c, (rsh_body){RSH_WINDOW, {.window = window}});
}

void rsh_close_stream(struct rsh_client *c, unsigned stream)
{
    send_body(c, (rsh_body){RSH_OUTPUT, {.output.stream = stream}});
}

void rsh_pause_output(struct rsh_client *c, bool paused)
{
    if (c->conn && !c->finishing)
        conn_read(c->conn, !paused);
}

void rsh_finish(struct rsh_client *c, bool delivered)
{
    if (delivered)
        send_body(c, (rsh_body){.type = RSH_DONE});
    c->finishing = true;
    if (c->conn)
        conn_close(c->conn, CLOSE_WAIT_MS, finished, c);
    else
        timer_soon(c->last);
}

bool rsh_reached(const struct rsh_client *c)
{
    return c->reached;
}

void rsh_free(struct rsh_client *c)
{
    if (!c)
        return;
    disconnect(c);
    timer_free(c->redial);
    timer_free(c->patience);
    timer_free(c->more);
    timer_free(c->last);
    key_free(c->key);
    free(c->task);
    free(c);
}
