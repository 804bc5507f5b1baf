#include "diagnose/root_call.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "lib/wire/wire.h"
#include "plugin/common/connector.h"
#include "plugin/common/submit.h"

enum {
    INQUIRY_MS = 5000,
    NOBODY = 65534
};

/* Not the job's owner, who could then send us signals. */
static int drop_rights(struct error *err)
{
    if (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
        setresuid(NOBODY, NOBODY, NOBODY) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_sys(err, errno, "give up root's rights");
    return 0;
}

/* Any user can bind a socket under any job's name, so the scheduler says whose job it is. */
static bool ask_scheduler(struct root_route *r, struct error *err)
{
    const struct scheduler_submit *scheduler = scheduler_submit(r->job.scheduler);
    struct job_digest none = {0};
    struct job_inquiry q = {.deadline = clock_ms() + INQUIRY_MS, .record = &none};

    REPORT_SET(q.id, "%s", r->job.id);
    if (scheduler)
        scheduler->inquire(&q);

    const struct passwd *owner = *q.master ? getpwnam(q.owner) : NULL;
    bool answered = scheduler && !q.unasked.count;
    error_set(err, "job %s is not running%s%s%s", q.id, q.unasked.count ? ", or this failed: " : "",
              q.unasked.count ? q.unasked.v[0] : "",
              *q.master && !owner ? " under any user of this host" : "");
    if (owner) {
        r->owner = owner->pw_uid;
        REPORT_SET(r->host, "%s", q.master);
        REPORT_SET(r->job.id, "%s", q.id);
    }
    strv_free(&q.unasked);
    strv_free(&q.request);
    return answered;
}

static bool find_only_owner_here(struct root_route *r)
{
    struct buf uids = {0};

    rendezvous_list_owners(&r->job, &uids);

    bool one = uids.len == sizeof r->owner;
    if (one)
        memcpy(&r->owner, uids.data, sizeof r->owner);
    buf_free(&uids);
    return one;
}

/* A credential that only the owner can open is of no use against a daemon of root's. Each is spent
 * on the first that opens it, which may be the leader of another job of that owner. */
static int prepare_call(struct root_route *r, struct error *err)
{
    struct settings settings;
    struct endpoints found;

    settings_load_site(&settings, err);
    if (net_resolve(&found, r->host, 0, err) < 0 || !(r->key = key_generate(err)))
        return -1;
    r->address = found.at[0];
    for (unsigned i = found.count; i-- > 0;)
        r->address = found.at[i].any.sa_family == AF_INET ? found.at[i] : r->address;
    for (unsigned i = 0; i < ROOT_ACCESS_PORTS; i++) {
        r->tries[i].port = root_access_port(r->job.id, &settings, i);
        if (root_access_prove(r->job.id, key_fingerprint(r->key), r->owner, r->tries[i].credential,
                              err) < 0)
            return error_prefix(err, "job %s is led from %s; ask there, or run MUNGE", r->job.id,
                                r->host);
    }
    return 0;
}

struct root_route *root_route_find(const char *name, struct error *err)
{
    struct root_route *r = xcalloc(1, sizeof *r);

    r->job.scheduler = isdigit((unsigned char)*name) ? scheduler_of_host() : SCHEDULER_LOCAL;
    REPORT_SET(r->job.id, "%s", name);

    bool answered = ask_scheduler(r, err);
    if (!*r->host && (answered || !find_only_owner_here(r))) {
        err->errnum = ENOENT;
        free(r);
        return NULL;
    }
    r->fd = rendezvous_connect_to(&r->job, r->owner, err);
    if ((r->fd >= 0 || (*r->host && prepare_call(r, err) == 0)) && drop_rights(err) == 0)
        return r;
    err->errnum = 0;
    io_close(&r->fd);
    root_route_free(r);
    return NULL;
}

void root_route_free(struct root_route *route)
{
    if (route)
        key_free(route->key);
    free(route);
}

struct root_call {
    struct loop *loop;
    const struct root_route *route;
    void (*done)(void *arg, struct conn *c);
    void *arg;
    struct error *err;
    unsigned tries;
    struct connector *connector;
    struct conn *conn;
    bool is_owners;
};

static void try_next_port(struct root_call *call);

static void on_secured(void *arg, struct conn *c)
{
    struct root_call *call = arg;

    buf_printf(conn_out(c), "%s\n", call->route->tries[call->tries - 1].credential);
    conn_read(c, true);
}

static void on_input(void *arg, struct conn *c)
{
    struct root_call *call = arg;
    const struct root_route *r = call->route;
    const char *line = call->is_owners ? NULL : text_take_line(conn_in(c));
    qt_frame frame;

    if (line && root_access_check(line, r->job.id, conn_peer(c), r->owner, call->err) < 0) {
        error_prefix(call->err, "%s: auth-failed", r->host);
        try_next_port(call);
        return;
    }
    call->is_owners |= line != NULL;
    if (!call->is_owners && conn_in(c)->len > MUNGE_PROOF_MAX) {
        try_next_port(call);
    } else if (call->is_owners && wire_take_frame(conn_in(c), &frame) == WIRE_OK) {
        wire_free_frame(&frame);
        call->conn = NULL;
        call->done(call->arg, c);
    }
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct root_call *call = arg;

    (void)c, (void)errnum;
    error_set(call->err,
              "%s: auth-failed: no leader there accepted root's credential. Both hosts need the "
              "same MUNGE key; or ask on %s",
              call->route->host, call->route->host);
    try_next_port(call);
}

static void on_connected(void *arg, int fd, const struct endpoint *address)
{
    static const struct conn_ops ops = {on_secured, on_input, NULL, on_closed};
    struct root_call *call = arg;

    (void)address;
    call->conn = conn_tls(call->loop, fd, call->route->key, false, &ops, call);
}

static void on_failed(void *arg, const struct report *r, bool may_pass)
{
    (void)r, (void)may_pass;
    try_next_port(arg);
}

static void try_next_port(struct root_call *call)
{
    static const struct connector_ops ops = {.connected = on_connected, .failed = on_failed};
    const struct root_route *r = call->route;
    struct connector_target target;

    connector_free(call->connector);
    conn_free(call->conn);
    call->connector = NULL;
    call->conn = NULL;
    call->is_owners = false;
    if (call->tries == ROOT_ACCESS_PORTS) {
        call->done(call->arg, NULL);
        return;
    }
    connector_target_init(&target, "", r->host, "the job's leader", 0);
    target.address = r->address;
    connector_set_port(&target, r->tries[call->tries++].port);
    call->connector = connector_start(call->loop, &target, &ops, call);
}

struct root_call *root_call_start(struct loop *loop, const struct root_route *route,
                                  void (*done)(void *arg, struct conn *c), void *arg,
                                  struct error *err)
{
    struct root_call *call = xcalloc(1, sizeof *call);

    *call = (struct root_call){.loop = loop, .route = route, .done = done, .arg = arg, .err = err};
    error_set(err,
              "%s: link-blocked: no leader of job %s answered on port %u or the next ones. The job "
              "may have launched nothing through qtether, or a firewall may need link.ports",
              route->host, route->job.id, route->tries[0].port);
    try_next_port(call);
    return call;
}

void root_call_free(struct root_call *call)
{
    if (call) {
        connector_free(call->connector);
        conn_free(call->conn);
    }
    free(call);
}
