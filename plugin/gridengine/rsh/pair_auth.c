#include "plugin/gridengine/rsh/pair_auth.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"

#define EXPORTER_LABEL "EXPORTER-qtether-rsh"
#define REFUSAL "refused "

enum {
    REFUSAL_WAIT_MS = 2000
};

struct pair_auth {
    struct loop *loop;
    const struct pair_auth_ops *ops;
    void *arg;
    struct conn *conn;
    struct timer *deadline;
    struct work *work;
    struct credential_claim own;
    struct objection denial;
    struct pair_auth_failure failure;
};

/* What is asked of munged: to check THEIRS, to make OURS, or one after the other. */
struct munge_call {
    struct pair_auth *auth;
    struct credential_claim own;
    char *theirs;
    char ours[CREDENTIAL_MAX];
    bool ok;
    struct objection objection;
};

static void stop(struct pair_auth *p)
{
    timer_at(p->deadline, NEVER);
    work_abandon(p->work);
    p->work = NULL;
}

static void report_failure(void *arg)
{
    struct pair_auth *p = arg;
    struct pair_auth_failure failure = p->failure;

    stop(p);
    failure.fd = p->conn ? conn_fd(p->conn) : -1;
    p->ops->failed(p->arg, &failure);
}

static void refusal_sent(void *arg)
{
    ((struct pair_auth *)arg)->conn = NULL;
    report_failure(arg);
}

static void object(struct pair_auth *p, const struct objection *no)
{
    p->failure.kind = PAIR_AUTH_OBJECTED;
    p->failure.objection = *no;
    if (!p->own.daemon) {
        report_failure(p);
        return;
    }
    stop(p);
    buf_printf(conn_out(p->conn), REFUSAL "%s %s %s\n", cause_name(no->cause),
               no->may_pass ? "again" : "never", no->text);
    conn_close(p->conn, REFUSAL_WAIT_MS, refusal_sent, p);
}

static void call_munge(void *arg)
{
    struct munge_call *call = arg;
    struct credential_claim expected = call->own;

    expected.daemon = !call->own.daemon;
    call->ok = !call->theirs || credential_check(call->theirs, &expected, &call->objection);
    if (call->ok && (call->own.daemon || !call->theirs))
        call->ok = credential_make(&call->own, call->ours, &call->objection);
}

static void take_munge_answer(struct pair_auth *p, const struct munge_call *call)
{
    struct conn *c = p->conn;

    p->work = NULL;
    if (!call->ok || *p->denial.text) {
        object(p, call->ok ? &p->denial : &call->objection);
        return;
    }
    if (*call->ours)
        buf_printf(conn_out(c), "%s\n", call->ours);
    conn_read(c, true);
    if (call->theirs) {
        stop(p);
        p->conn = NULL;
        p->ops->proved(p->arg, c);
    }
}

static void on_munge_done(void *arg, bool wanted)
{
    struct munge_call *call = arg;

    if (wanted)
        take_munge_answer(call->auth, call);
    free(call->theirs);
    free(call);
}

static void ask_munge(struct pair_auth *p, const char *theirs)
{
    struct munge_call *call = xcalloc(1, sizeof *call);

    call->auth = p;
    call->own = p->own;
    call->theirs = theirs ? xstrdup(theirs) : NULL;
    conn_read(p->conn, false);
    p->work = loop_offload(p->loop, call_munge, on_munge_done, call);
}

static void take_refusal(struct pair_auth *p, char *words)
{
    struct objection *no = &p->failure.objection;

    no->cause = cause_from_name(strsep(&words, " "));
    if (no->cause != CAUSE_VERSION_MISMATCH && no->cause != CAUSE_ACCOUNT_DENIED)
        no->cause = CAUSE_AUTH_FAILED;
    no->may_pass = words && strcmp(strsep(&words, " "), "again") == 0;
    REPORT_SET(no->text, "%s", words ? words : "no reason given");
    p->failure.kind = PAIR_AUTH_REFUSED;
    report_failure(p);
}

static void on_input(void *arg, struct conn *c)
{
    static const struct objection not_credential = {CAUSE_AUTH_FAILED, false,
                                                    "what was sent is not a credential"};
    struct pair_auth *p = arg;
    struct buf *in = conn_in(c);

    if (!in->len || !memchr(in->data, '\n', MIN(in->len, CREDENTIAL_MAX))) {
        if (in->len >= CREDENTIAL_MAX)
            object(p, &not_credential);
        return;
    }

    char *line = text_take_line(in);
    if (!p->own.daemon && text_starts_with(line, REFUSAL))
        take_refusal(p, line + strlen(REFUSAL));
    else if (!text_starts_with(line, "MUNGE:"))
        object(p, &not_credential);
    else
        ask_munge(p, line);
}

static void on_secured(void *arg, struct conn *c)
{
    static const struct objection unbound = {CAUSE_AUTH_FAILED, false,
                                             "TLS gave nothing to bind a credential to"};
    struct pair_auth *p = arg;
    unsigned char binding[BINDING_SIZE];

    p->failure.secured = true;
    if (SSL_export_keying_material(conn_session(c), binding, sizeof binding, EXPORTER_LABEL,
                                   strlen(EXPORTER_LABEL), NULL, 0, 0) != 1) {
        object(p, &unbound);
        return;
    }
    for (size_t i = 0; i < sizeof binding; i++)
        snprintf(p->own.session + 2 * i, 3, "%02x", binding[i]);
    if (p->own.daemon)
        conn_read(c, true);
    else
        ask_munge(p, NULL);
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct pair_auth *p = arg;

    (void)c;
    p->failure.kind = PAIR_AUTH_CUT_OFF;
    p->failure.errnum = errnum;
    report_failure(p);
}

static void on_deadline(void *arg)
{
    static const struct objection late = {CAUSE_AUTH_FAILED, true, "munged did not answer"};
    struct pair_auth *p = arg;

    p->failure.kind = PAIR_AUTH_SILENT;
    if (p->work)
        object(p, &late);
    else
        report_failure(p);
}

struct pair_auth *pair_auth_start(struct loop *loop, int fd, struct key *key, bool daemon,
                                  const char *task, const struct pair_auth_ops *ops, void *arg)
{
    static const struct conn_ops conn_ops = {
        .secured = on_secured, .input = on_input, .closed = on_closed};
    struct pair_auth *p = xcalloc(1, sizeof *p);

    *p = (struct pair_auth){.loop = loop, .ops = ops, .arg = arg, .own.daemon = daemon};
    REPORT_SET(p->own.task, "%s", task);
    p->conn = conn_tls(loop, fd, key, daemon, &conn_ops, p);
    p->deadline = timer_new(loop, on_deadline, p);

    /* The command waits longer, so that it hears why a slow daemon gave up. */
    timer_in(p->deadline, PAIR_AUTH_DEADLINE_MS + (daemon ? 0 : REFUSAL_WAIT_MS));
    return p;
}

void pair_auth_deny(struct pair_auth *p, const char *why)
{
    p->denial.cause = CAUSE_ACCOUNT_DENIED;
    REPORT_SET(p->denial.text, "%s", why);
    text_make_printable(p->denial.text, strlen(p->denial.text));
}

void pair_auth_free(struct pair_auth *p)
{
    if (!p)
        return;
    stop(p);
    conn_free(p->conn);
    timer_free(p->deadline);
    free(p);
}
