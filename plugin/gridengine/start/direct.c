#include "plugin/gridengine/start/direct.h"

#include <stdlib.h>

#include "plugin/gridengine/rsh/rsh_client.h"
#include "plugin/gridengine/start/direct_state.h"
#include "plugin/gridengine/start/execd.h"
#include "plugin/gridengine/start/execd_probe.h"

enum {
    REFUSAL_MS = 1000 /* then another task is quicker than waiting for this one */
};

struct direct {
    const struct start_request *request;
    const struct host_config *facts;
    struct callback_ports *ports;
    const struct start_events *events;
    void *arg;
    struct direct_state state;
    struct execd *execd;
    struct callback *callback;
    struct rsh_client *client;
    struct probe *probe;
    struct timer *timer;
    struct endpoint own; /* our end of the connection to execd */
    unsigned shepherd_port;
    int status;
};

static void let_go(struct direct *d)
{
    if (d->client && !rsh_reached(d->client))
        callback_dismiss(d->callback, d->shepherd_port);
    timer_at(d->timer, NEVER);
    probe_free(d->probe);
    rsh_free(d->client);
    execd_free(d->execd);
    callback_release(d->callback, d->state.may_call);
    d->probe = NULL;
    d->execd = NULL;
    d->client = NULL;
    d->callback = NULL;
}

static void fail(void *arg, const struct report *r, bool may_pass)
{
    struct direct *d = arg;

    let_go(d);
    d->events->failed(d->arg, r, may_pass);
}

static void on_trouble(void *arg, const struct report *r)
{
    struct direct *d = arg;

    d->events->trouble(d->arg, r);
}

static void on_output(void *arg, unsigned stream, const char *data, size_t len)
{
    struct direct *d = arg;

    (void)stream;
    d->events->output(d->arg, data, len);
}

/* link.ports may have few ports, so ours is given back. One that an earlier attempt left stays. */
static void on_started(void *arg, size_t credit)
{
    struct direct *d = arg;

    (void)credit;
    callback_release(d->callback, false);
    d->callback = NULL;
}

static void on_exited(void *arg, int status)
{
    struct direct *d = arg;

    d->status = status;
    rsh_finish(d->client, true);
}

static void on_finished(void *arg)
{
    struct direct *d = arg;

    let_go(d);
    d->events->ended(d->arg, d->status);
}

static void on_rsh_failed(void *arg, const struct report *r, bool may_pass)
{
    direct_state_session_failed(&((struct direct *)arg)->state, r, may_pass);
}

/* The address is never the caller's choice, so a stranger can only point us at this host's ports.
 */
static void follow(void *arg, const struct commlib_call *call)
{
    static const struct rsh_ops ops = {.output = on_output,
                                       .credit = on_started,
                                       .trouble = on_trouble,
                                       .exited = on_exited,
                                       .finished = on_finished,
                                       .failed = on_rsh_failed};
    struct direct *d = arg;
    struct rsh_request request = {.target = *execd_target(d->execd),
                                  .task = call->text,
                                  .unattended = true,
                                  .refusal_ms = REFUSAL_MS};

    connector_set_port(&request.target, call->port);
    REPORT_SET(request.target.daemon, "rsh_daemon");
    d->shepherd_port = call->port;
    d->client = rsh_start(d->request->loop, &request, &ops, d);
}

static void dismiss(void *arg, unsigned port)
{
    callback_dismiss(((struct direct *)arg)->callback, port);
}

static void describe(void *arg, struct report *r, const char *step)
{
    struct direct *d = arg;

    connector_describe(r, execd_target(d->execd), step, execd_fd(d->execd));
    REPORT_SET(r->from_address, "%s", net_address_text(&d->own).s);
}

static void on_probed(void *arg, const struct probe_result *result)
{
    direct_state_probed(&((struct direct *)arg)->state, result);
}

static void probe(void *arg)
{
    struct direct *d = arg;
    struct probe_request request = {
        .target = *execd_target(d->execd), .depth = PROBE_HANDSHAKE, .done = on_probed, .arg = d};

    probe_free(d->probe);
    d->probe = execd_probe_start(d->request->loop, &request);
}

static void wake_in(void *arg, uint64_t delay_ms)
{
    struct direct *d = arg;

    if (delay_ms == NEVER)
        timer_at(d->timer, NEVER);
    else
        timer_in(d->timer, delay_ms);
}

static void on_timer(void *arg)
{
    struct direct *d = arg;

    direct_state_wake(&d->state, loop_now(d->request->loop));
}

static void on_call(void *arg, const struct commlib_call *call)
{
    direct_state_called(&((struct direct *)arg)->state, call);
}

static void on_answered(void *arg, const char *task)
{
    struct direct *d = arg;

    direct_state_answered(&d->state, task, loop_now(d->request->loop));
}

static void on_execd_slow(void *arg, const struct report *r)
{
    direct_state_execd_slow(&((struct direct *)arg)->state, r);
}

static void on_execd_failed(void *arg, const struct report *r, bool may_pass)
{
    direct_state_execd_failed(&((struct direct *)arg)->state, r, may_pass);
}

/* The job's id is "42" or "42.7". */
static void submit(struct direct *d)
{
    char *callback =
        xasprintf("%s:%u", callback_address(d->callback, d->own).s, callback_port(d->callback));
    char *rest;
    struct commlib_task task = {.job = (uint32_t)strtoul(d->request->job->id, &rest, 10),
                                .time = (uint32_t)time(NULL),
                                .owner = d->facts->sender.user,
                                .callback = callback,
                                .argv = d->request->argv,
                                .wrapper = d->facts->wrapper};

    task.array_task = *rest ? (uint32_t)strtoul(rest + 1, NULL, 10) : 1;
    execd_submit(d->execd, &task);
    direct_state_asked(&d->state, callback, loop_now(d->request->loop));
    free(callback);
}

static void on_ready(void *arg)
{
    struct direct *d = arg;
    struct error err;
    struct report r;

    net_local_endpoint(execd_fd(d->execd), &d->own);
    d->callback = callback_open(d->ports, d->request->loop, execd_target(d->execd),
                                d->request->settings, on_call, d, &err);
    if (d->callback) {
        submit(d);
        return;
    }
    report_init(&r, CAUSE_LIMIT_REACHED, d->request->host, "on the sender, %s: %s",
                d->request->from, err.text);
    describe(d, &r, "opening a port for the call back");
    fail(d, &r, true);
}

struct direct *direct_start(const struct start_request *request, const struct host_config *facts,
                            struct callback_ports *ports, const struct start_events *events,
                            void *arg)
{
    static const struct execd_ops ops = {.ready = on_ready,
                                         .answered = on_answered,
                                         .slow = on_execd_slow,
                                         .failed = on_execd_failed};
    static const struct direct_state_ops state_ops = {wake_in,  probe,      follow, dismiss,
                                                      describe, on_trouble, fail};
    struct direct *d = xcalloc(1, sizeof *d);
    struct connector_target target;

    *d = (struct direct){
        .request = request, .facts = facts, .ports = ports, .events = events, .arg = arg};
    d->timer = timer_new(request->loop, on_timer, d);
    host_config_target(facts, request, &target);
    d->execd = execd_open(request->loop, &target, &facts->sender, EXECD_TAKE_TURNS, &ops, d);
    d->state = (struct direct_state){
        .ops = &state_ops, .arg = d, .request = request, .execd = execd_target(d->execd)};
    return d;
}

void direct_free(struct direct *d)
{
    if (!d)
        return;
    let_go(d);
    timer_free(d->timer);
    free(d);
}
