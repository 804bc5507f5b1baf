#include "plugin/gridengine/start/execd.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/net/conn.h"
#include "lib/util/text.h"
#include "plugin/common/connect_limit.h"

enum {
    DEFAULT_PORT = 6445,
    MESSAGES_MAX = 16,  /* an execd sends four */
    PADDING_MAX = 9000, /* a jumbo frame */
    TIMEOUTS_LOST = 3,  /* in a row, before a segment counts as one that cannot pass */
    GOODBYE_MS = 3000,
    LOOK_AGAIN_MS = 1000,
    MARKER_MS = 250, /* most answers have come by then */
    QUOTE_MAX = 60
};

enum execd_step {
    CONNECTING,
    SECURING,
    HANDSHAKE,
    PREPARING, /* the credentials for a request, on a thread */
    READY,
    REQUEST,
    CLOSING,
    REFUSED,  /* the owner hears of it after the goodbye, since it will then free us */
    ANSWERED, /* the owner has had its last event, and the goodbye is on its way */
};

struct execd {
    struct loop *loop;
    struct connector_target target;
    unsigned flags;
    const struct execd_ops *ops;
    void *arg;
    enum execd_step step;
    struct connect_limit *place;
    struct connector *connector;
    struct conn *conn;
    struct timer *patience, *more, *marker;
    bool has_sender;
    struct execd_sender sender;
    struct auth_work *auth; /* ours once WORK is over */
    struct work *work;
    struct execd *control; /* a second, small exchange, while a large message goes unacknowledged */
    size_t padding;
    unsigned messages;
    unsigned sent, taken; /* our messages, and those of them that execd has begun on */
    char name[COMMLIB_NAME_MAX];
};

struct auth_work {
    struct execd *execd;
    struct execd_sender sender;
    char host[256];
    struct execd_auth made;
    bool ok;
    struct objection no;
};

unsigned execd_port(void)
{
    const char *text = getenv("SGE_EXECD_PORT");
    struct servent entry;
    struct servent *found = NULL;
    char space[1024];
    uint64_t port;

    if (text && text_uint(text, UINT16_MAX, &port) && port)
        return (unsigned)port;
    getservbyname_r("sge_execd", "tcp", &entry, space, sizeof space, &found);
    return found ? ntohs((uint16_t)found->s_port) : DEFAULT_PORT;
}

static const char *step_name(const struct execd *x)
{
    return x->step == REQUEST     ? "task request"
           : x->step == CLOSING   ? "commlib close"
           : x->step == SECURING  ? "TLS handshake"
           : x->step == PREPARING ? "preparing the task request"
                                  : "commlib handshake";
}

static void describe(const struct execd *x, struct report *r)
{
    connector_describe(r, &x->target, step_name(x), execd_fd(x));
    r->task = x->step == REQUEST ? TASK_UNKNOWN : TASK_NOT_STARTED;
}

static void stop_waiting(struct execd *x)
{
    timer_at(x->patience, NEVER);
    timer_at(x->marker, NEVER);
    work_abandon(x->work);
    x->work = NULL;
    connect_limit_leave(x->place);
    execd_free(x->control);
    x->place = NULL;
    x->control = NULL;
}

static void hang_up(struct execd *x)
{
    stop_waiting(x);
    timer_at(x->more, NEVER);
    if (x->conn && x->step == REQUEST)
        net_reset_on_close(conn_fd(x->conn));
    conn_free(x->conn);
    x->conn = NULL;
}

static void fail(struct execd *x, const struct report *r, bool may_pass)
{
    hang_up(x);
    x->ops->failed(x->arg, r, may_pass);
}

static void fail_on_nonsense(struct execd *x, const char *expected)
{
    const struct buf *in = conn_in(x->conn);
    char quote[QUOTE_MAX + 1] = "";
    struct report r;

    for (size_t i = 0; i < MIN(in->len, QUOTE_MAX); i++)
        quote[i] = in->data[i] >= ' ' && in->data[i] <= '~' ? in->data[i] : '?';
    report_init(&r, CAUSE_UNKNOWN, x->target.host,
                "%s does not answer as an execd does: expected %s, got \"%s\"",
                net_text(&x->target.address).s, expected, quote);
    describe(x, &r);
    REPORT_SET(r.likely, "another program has the port, or execd uses a security mode");
    REPORT_SET(r.check, "on %s: ss -ltnp sport = :%u", x->target.host, x->target.port);
    fail(x, &r, false);
}

static void fail_on_bad_tls(struct execd *x)
{
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, x->target.host,
                "%s does not answer as an execd does: the TLS handshake failed",
                net_text(&x->target.address).s);
    describe(x, &r);
    r.step_code = STEP_SECURE_EXECD;
    REPORT_SET(r.likely, "another program has the port, or execd is older than security_mode tls");
    REPORT_SET(r.check, "on %s: ss -ltnp sport = :%u", x->target.host, x->target.port);
    fail(x, &r, false);
}

static void fail_on_certificate(struct execd *x)
{
    struct report r;

    report_init(&r, CAUSE_AUTH_FAILED, x->target.host,
                "the execd on %s does not have the cell's certificate for this host",
                net_text(&x->target.address).s);
    describe(x, &r);
    r.step_code = STEP_SECURE_EXECD;
    REPORT_SET(r.likely, "execd has just renewed it, or %s sees an old copy", x->target.from);
    REPORT_SET(r.check, "on both hosts: ls -l $SGE_ROOT/$SGE_CELL/common/certs/execd_%s.pem",
               x->target.host);
    fail(x, &r, true);
}

/* execd has gone on to our next message. It says nothing about a request that it cannot read. */
static void fail_on_dropped_request(struct execd *x)
{
    const struct execd_sender *s = &x->sender;
    const char *host = x->target.host;
    struct report r;

    if (s->proven) {
        report_init(&r, CAUSE_AUTH_FAILED, host,
                    "execd dropped the request, as it does when MUNGE refuses its credential");
        REPORT_SET(r.likely, "munged is down there or has another key, the clocks differ, or "
                             "the job's user or group has no name there");
    } else {
        report_init(&r, CAUSE_VERSION_MISMATCH, host,
                    "launch.starter is \"direct\", but qtether does not know the task request of "
                    "%s%s, and execd dropped it",
                    *s->release ? s->release : "this release",
                    s->security ? " in this security_mode" : "");
        REPORT_SET(r.likely, "launch.starter \"auto\" will work, through the real qrsh");
    }
    describe(x, &r);
    r.task = TASK_NOT_STARTED;
    REPORT_SET(r.check, "on %s: the file \"messages\" in execd's spool directory", host);
    fail(x, &r, s->proven);
}

static void fail_on_denial(struct execd *x, const char *reason)
{
    const struct connector_target *t = &x->target;
    struct endpoint own;
    struct report r;

    net_local_endpoint(conn_fd(x->conn), &own);
    if (!strstr(reason, "resolv")) {
        report_init(&r, CAUSE_UNKNOWN, t->host, "execd denied the connection: %s", reason);
    } else {
        report_init(&r, CAUSE_NAME_MISMATCH, t->host,
                    "to the sender, %s is %s and %s is %s; execd says: %s", t->from,
                    net_address_text(&own).s, t->host, net_address_text(&t->address).s, reason);
        REPORT_SET(r.likely, "the hosts files, name services or host_aliases of the two disagree");
        REPORT_SET(r.check, "on both hosts: getent hosts %s %s %s", t->from,
                   net_address_text(&own).s, t->host);
    }
    describe(x, &r);
    fail(x, &r, false);
}

/* The control exchange passed. If the large message is still not acknowledged, size is the cause.
 */
static void control_closed(void *arg)
{
    struct execd *x = arg;
    struct tcp_facts facts;
    struct report r;

    execd_free(x->control);
    x->control = NULL;
    net_facts(conn_fd(x->conn), &facts);
    if (!facts.unacked || facts.timeouts < TIMEOUTS_LOST) {
        timer_in(x->patience, LOOK_AGAIN_MS);
        return;
    }
    report_init(
        &r, CAUSE_LARGE_PACKETS_LOST, x->target.host,
        "small packets reach execd on %s, but a segment of %zu bytes was never acknowledged",
        net_text(&x->target.address).s, x->padding);
    describe(x, &r);
    r.task = TASK_NOT_STARTED;
    REPORT_SET(r.likely, "the MTUs of the hosts and the switches between them differ");
    REPORT_SET(r.check, "ping -M do -c 3 -s %zu %s", x->padding,
               net_address_text(&x->target.address).s);
    fail(x, &r, true);
}

static void control_ready(void *arg)
{
    execd_close(((struct execd *)arg)->control, false);
}

/* Nothing passes any more, and the control exchange has found out why. */
static void control_failed(void *arg, const struct report *cause, bool may_pass)
{
    struct execd *x = arg;
    struct report r = *cause;

    describe(x, &r);
    fail(x, &r, may_pass);
}

static void control_slow(void *arg, const struct report *cause)
{
    control_failed(arg, cause, true);
}

static const struct execd_ops control_ops = {
    .ready = control_ready,
    .closed = control_closed,
    .slow = control_slow,
    .failed = control_failed,
};

static void report_stall(struct execd *x)
{
    const struct connector_target *t = &x->target;
    struct report r;

    report_init(&r, CAUSE_DAEMON_STALLED, t->host, "execd %s on %s but did not answer",
                x->step == REQUEST ? "received the request" : "accepted the connection",
                net_text(&t->address).s);
    describe(x, &r);
    REPORT_SET(r.likely, "execd is stopped or blocked, often on a spool directory on NFS");
    REPORT_SET(r.check, "qping -info %s %u execd 1", t->host, t->port);
    x->ops->slow(x->arg, &r);
}

/* An execd whose client leaves in mid-message registers with qmaster again, and then reports all
 * its jobs late. So its last message is waited for. */
static void end_goodbye(struct execd *x)
{
    hang_up(x);
    if (x->step == REFUSED)
        x->ops->answered(x->arg, NULL);
}

/* The peer's kernel acknowledges bytes whatever execd does, which tells the two silences apart. */
static void lose_patience(void *arg)
{
    struct execd *x = arg;
    struct tcp_facts facts;
    struct report r;

    net_facts(conn_fd(x->conn), &facts);
    if (x->step >= REFUSED) {
        end_goodbye(x);
    } else if (!facts.unacked) {
        report_stall(x);
    } else if (x->padding) {
        x->control = execd_open(x->loop, &x->target, NULL, 0, &control_ops, x);
    } else {
        report_init(&r, CAUSE_CONNECT_TIMEOUT, x->target.host,
                    "%s answered the SYN and then stopped acknowledging",
                    net_text(&x->target.address).s);
        describe(x, &r);
        REPORT_SET(r.likely, "the network loses many packets, or execd's backlog is full");
        fail(x, &r, true);
    }
}

static void become_ready(struct execd *x)
{
    x->step = READY;
    x->ops->ready(x->arg);
}

static void auth_work_free(struct auth_work *w)
{
    if (w)
        buf_free(&w->made.certificate);
    free(w);
}

static void make_auth(void *arg)
{
    struct auth_work *w = arg;

    w->ok = execd_auth_make(&w->made, &w->sender, w->host, &w->no);
}

static void use_auth(void *arg, bool wanted)
{
    struct auth_work *w = arg;
    struct execd *x = w->execd;
    struct report r;

    if (!wanted) {
        auth_work_free(w);
        return;
    }
    x->work = NULL;
    x->auth = w;
    if (!w->ok) {
        report_init(&r, w->no.cause, x->target.host, "on the sender, %s: %s", x->target.from,
                    w->no.text);
        describe(x, &r);
        r.step_code = w->no.may_pass ? STEP_OTHER : STEP_SECURE_EXECD;
        fail(x, &r, w->no.may_pass);
    } else if (x->target.tls &&
               !key_peer_holds(conn_session(x->conn), buf_str(&w->made.certificate))) {
        fail_on_certificate(x);
    } else {
        become_ready(x);
    }
}

/* Only now, since a credential could expire while a stalled execd is waited for. */
static void prepare(struct execd *x)
{
    struct auth_work *w = xcalloc(1, sizeof *w);

    w->execd = x;
    w->sender = x->sender;
    REPORT_SET(w->host, "%s", x->target.host);
    x->step = PREPARING;
    if (x->sender.security) {
        x->work = loop_offload(x->loop, make_auth, use_auth, w);
    } else {
        make_auth(w);
        use_auth(w, true);
    }
}

static struct commlib_packing next_packing(struct execd *x)
{
    return (struct commlib_packing){x->sender.form, x->auth->made.identity[x->sent++]};
}

/* execd takes messages in order, so once it takes this one it is done with the request. */
static void send_marker(void *arg)
{
    struct execd *x = arg;

    commlib_put_marker(conn_out(x->conn), next_packing(x), 2);
}

static bool request_may_be_dropped(const struct execd *x)
{
    return !x->sender.proven || execd_sender_uses_munge(&x->sender);
}

/* An execd that has come this far was not stalled until now. */
static void note_request_taken(struct execd *x)
{
    if (!request_may_be_dropped(x))
        return;
    timer_in(x->marker, MARKER_MS);
    timer_in(x->patience, x->target.patience_ms);
    x->padding = 0;
}

static void take_connect_answer(struct execd *x, const struct commlib_message *m)
{
    if (x->flags & EXECD_ASK_NAME) {
        if (!strstr(m->text, "destination host") || !commlib_denial_name(m->text, x->name))
            x->name[0] = '\0';
        hang_up(x);
    } else if (m->kind == COMMLIB_DENIED) {
        fail_on_denial(x, m->text);
        return;
    }
    timer_at(x->patience, NEVER);
    if (x->has_sender)
        prepare(x);
    else
        become_ready(x);
}

static void take_task_answer(struct execd *x, const struct commlib_message *m)
{
    x->step = m->kind == COMMLIB_ACCEPTED ? ANSWERED : REFUSED;
    stop_waiting(x);
    commlib_put_close(conn_out(x->conn), x->sent + 1, 0);
    timer_in(x->patience, x->step == REFUSED ? GOODBYE_MS : 10 * GOODBYE_MS);
    if (x->step == ANSWERED)
        x->ops->answered(x->arg, m->text);
}

static bool expects(const struct execd *x, enum commlib_kind kind)
{
    if (x->step == HANDSHAKE)
        return kind == COMMLIB_CONNECTED || kind == COMMLIB_DENIED;
    return ((kind == COMMLIB_OTHER || kind == COMMLIB_TAKEN) && x->messages < MESSAGES_MAX) ||
           (x->step == REQUEST && (kind == COMMLIB_ACCEPTED || kind == COMMLIB_REFUSED)) ||
           (x->step == CLOSING && kind == COMMLIB_CLOSED);
}

/* Takes messages up to the first that the owner hears of, since the owner may free X. */
static void take_input(void *arg)
{
    struct execd *x = arg;
    struct buf *in = conn_in(x->conn);
    struct commlib_message m;

    if (x->step >= REFUSED) {
        commlib_decode(in->data, in->len, &m);
        if (m.kind == COMMLIB_TAKEN && ++x->taken <= x->sent) {
            buf_drop(in, m.size);
            timer_soon(x->more);
        } else if (m.kind != COMMLIB_INCOMPLETE)
            end_goodbye(x);
        return;
    }
    do {
        commlib_decode(in->data, in->len, &m);
        if (m.kind == COMMLIB_INCOMPLETE)
            return;
        if (!expects(x, m.kind)) {
            fail_on_nonsense(x, m.kind == COMMLIB_MALFORMED ? m.text : "the answer to our message");
            return;
        }
        buf_drop(in, m.size);
        x->messages++;
    } while (m.kind == COMMLIB_OTHER || (m.kind == COMMLIB_TAKEN && x->taken == x->sent));

    timer_soon(x->more);
    if (x->step == HANDSHAKE) {
        take_connect_answer(x, &m);
    } else if (m.kind == COMMLIB_TAKEN) {
        if (++x->taken == 1)
            note_request_taken(x);
        else
            fail_on_dropped_request(x);
    } else if (x->step == REQUEST) {
        take_task_answer(x, &m);
    } else {
        hang_up(x);
        x->ops->closed(x->arg);
    }
}

static void on_input(void *arg, struct conn *c)
{
    (void)c;
    take_input(arg);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct execd *x = arg;
    struct report r;

    if (x->step >= REFUSED) {
        end_goodbye(x);
        return;
    }
    if (x->step == SECURING && errnum == EPROTO) {
        fail_on_bad_tls(x);
        return;
    }
    connector_explain_end(&r, &x->target, step_name(x), conn_fd(c), errnum);
    describe(x, &r);
    fail(x, &r, true);
}

/* execd refuses a connection that names it by its address, and gives its name for that address. */
static void greet(void *arg, struct conn *c)
{
    struct execd *x = arg;
    struct net_text number = net_address_text(&x->target.address);

    x->step = HANDSHAKE;
    conn_read(c, true);
    commlib_put_connect(conn_out(c), x->target.from,
                        x->flags & EXECD_ASK_NAME ? number.s : x->target.host);
    timer_in(x->patience, x->target.patience_ms);
}

static const struct conn_ops conn_ops = {.secured = greet, .input = on_input, .closed = on_closed};

static void secure(struct execd *x, int fd)
{
    struct error err;
    struct key *nobody = key_anonymous(&err);
    struct report r;

    x->step = SECURING;
    if (nobody) {
        x->conn = conn_tls(x->loop, fd, nobody, false, &conn_ops, x);
        key_free(nobody);
        timer_in(x->patience, x->target.patience_ms);
        return;
    }
    close(fd);
    report_init(&r, CAUSE_UNKNOWN, x->target.host, "on the sender, %s: %s", x->target.from,
                err.text);
    describe(x, &r);
    r.step_code = STEP_SECURE_EXECD;
    fail(x, &r, false);
}

static void on_connected(void *arg, int fd, const struct endpoint *address)
{
    struct execd *x = arg;

    x->target.address = *address;
    if (x->target.tls) {
        secure(x, fd);
    } else {
        x->conn = conn_plain(x->loop, fd, &conn_ops, x);
        greet(x, x->conn);
    }
}

static void on_connect_slow(void *arg, const struct report *r)
{
    struct execd *x = arg;

    x->ops->slow(x->arg, r);
}

static void on_connect_failed(void *arg, const struct report *r, bool may_pass)
{
    fail(arg, r, may_pass);
}

static const struct connector_ops connector_ops = {on_connected, on_connect_slow,
                                                   on_connect_failed};

static void begin(void *arg)
{
    struct execd *x = arg;

    x->connector = connector_start(x->loop, &x->target, &connector_ops, x);
}

struct execd *execd_open(struct loop *loop, const struct connector_target *target,
                         const struct execd_sender *sender, unsigned flags,
                         const struct execd_ops *ops, void *arg)
{
    struct execd *x = xcalloc(1, sizeof *x);

    *x = (struct execd){.loop = loop, .target = *target, .flags = flags, .ops = ops, .arg = arg};
    x->target.connect_step = STEP_CONNECT_EXECD;
    x->patience = timer_new(loop, lose_patience, x);
    x->has_sender = sender != NULL;
    if (sender)
        x->sender = *sender;
    x->marker = timer_new(loop, send_marker, x);
    x->more = timer_new(loop, take_input, x);
    if (flags & EXECD_TAKE_TURNS)
        x->place = connect_limit_enter(loop, target->host, target->port, begin, x);
    else
        begin(x);
    return x;
}

/* A large message gets less patience, to leave time for the control exchange. */
static void await_answer(struct execd *x, enum execd_step step, bool full_size)
{
    int segment = 0;

    x->step = step;
    if (full_size)
        getsockopt(conn_fd(x->conn), IPPROTO_TCP, TCP_MAXSEG, &segment, &(socklen_t){sizeof(int)});
    x->padding = MIN((size_t)segment, PADDING_MAX);
    timer_in(x->patience, x->target.patience_ms * (full_size ? 4 : 5) / 5);
}

void execd_submit(struct execd *x, const struct commlib_task *task)
{
    await_answer(x, REQUEST, true);
    commlib_put_task(conn_out(x->conn), next_packing(x), task, x->padding);
}

void execd_close(struct execd *x, bool full_size)
{
    await_answer(x, CLOSING, full_size);
    commlib_put_close(conn_out(x->conn), 1, x->padding);
}

const struct connector_target *execd_target(const struct execd *x)
{
    return &x->target;
}

int execd_fd(const struct execd *x)
{
    return x->conn ? conn_fd(x->conn) : -1;
}

const char *execd_name(const struct execd *x)
{
    return x->name;
}

void execd_free(struct execd *x)
{
    if (!x)
        return;
    hang_up(x);
    connector_free(x->connector);
    timer_free(x->patience);
    timer_free(x->more);
    timer_free(x->marker);
    auth_work_free(x->auth);
    free(x);
}
