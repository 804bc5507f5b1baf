#include "plugin/gridengine/start/direct.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "plugin/gridengine/rsh/rsh_client.h"
#include "plugin/gridengine/start/callback.h"
#include "plugin/gridengine/start/execd.h"
#include "plugin/gridengine/start/execd_probe.h"

enum {
    LOST_ANSWER_WAIT_MS = 2500, /* for the call of a task that may have started all the same */
    SILENCE_WAIT_MS = 15000,    /* an execd that is just starting drops requests unanswered */
    BUSY_MS = 100, /* for a handshake, which takes an execd with a core to itself about 2 ms */
    LOOK_AGAIN_MS = 2000,
    REFUSAL_MS = 1000 /* then another task is quicker than waiting for this one */
};

struct direct {
    const struct start_request *request;
    const struct host_config *facts;
    struct callback_ports *ports;
    const struct start_events *events;
    void *arg;
    struct execd *execd;
    struct callback *callback;
    struct rsh_client *client;
    struct timer *timer;
    struct endpoint own; /* our end of the connection to execd */
    struct report lost;  /* why the answer did not come; else its host is empty */
    char task[COMMLIB_NAME_MAX];
    struct probe *probe;
    uint64_t asked_at;
    unsigned shepherd_port;
    int status;
    bool may_call;    /* our request is out, and was not refused or followed by its call */
    bool other_calls; /* the call that we follow was not the only one, so it may be a stranger's */
};

static void stop_probing(struct direct *d)
{
    probe_free(d->probe);
    d->probe = NULL;
}

static void let_go(struct direct *d)
{
    if (d->client && !rsh_reached(d->client))
        callback_dismiss(d->callback, d->shepherd_port);
    timer_at(d->timer, NEVER);
    stop_probing(d);
    rsh_free(d->client);
    execd_free(d->execd);
    callback_release(d->callback, d->may_call);
    d->execd = NULL;
    d->client = NULL;
    d->callback = NULL;
}

static void fail(struct direct *d, const struct report *r, bool may_pass)
{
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
    struct direct *d = arg;

    fail(d, r, may_pass || d->other_calls);
}

static void describe(const struct direct *d, struct report *r, const char *step)
{
    connector_describe(r, execd_target(d->execd), step, execd_fd(d->execd));
    REPORT_SET(r->from_address, "%s", net_address_text(&d->own).s);
}

/* The address is never the caller's choice, so a stranger can only point us at this host's ports.
 */
static void follow_call(struct direct *d, const struct commlib_call *call)
{
    static const struct rsh_ops ops = {.output = on_output,
                                       .credit = on_started,
                                       .trouble = on_trouble,
                                       .exited = on_exited,
                                       .finished = on_finished,
                                       .failed = on_rsh_failed};
    struct rsh_request request = {.target = *execd_target(d->execd),
                                  .task = call->text,
                                  .unattended = true,
                                  .refusal_ms = REFUSAL_MS};

    connector_set_port(&request.target, call->port);
    REPORT_SET(request.target.daemon, "rsh_daemon");
    timer_at(d->timer, NEVER);
    d->shepherd_port = call->port;
    d->client = rsh_start(d->request->loop, &request, &ops, d);
}

/* Anyone can say these things, so they do not end the attempt. If they are true, Grid Engine is
 * about to end the job. */
static void report_bad_call(struct direct *d, const struct commlib_call *call)
{
    const char *host = d->request->host;
    struct report r;

    if (call->kind == COMMLIB_CALL_BUILTIN) {
        report_init(&r, CAUSE_VERSION_MISMATCH, host,
                    "the shepherd called back as rsh_daemon "
                    "\"builtin\" does, not as qtether's");
        REPORT_SET(r.check, "qconf -sconf %s", host);
    } else {
        report_init(&r, CAUSE_UNKNOWN, host, "the shepherd could not start the task: %s",
                    call->text);
    }
    describe(d, &r, "shepherd's call back");
    REPORT_SET(r.likely, "Grid Engine will kill the job");
    timer_at(d->timer, NEVER);
    stop_probing(d);
    on_trouble(d, &r);
}

static void on_call(void *arg, const struct commlib_call *call)
{
    struct direct *d = arg;
    struct report r;

    if (call->kind != COMMLIB_CALL_READY) {
        if (!d->client)
            report_bad_call(d, call);
    } else if (d->client) {
        d->other_calls = true;
        callback_dismiss(d->callback, call->port);
    } else if (*d->task && strcmp(basename(call->text), d->task) != 0) {
        callback_dismiss(d->callback, call->port); /* an earlier attempt's, or a stranger's */
    } else if (hostname_same_short(call->host, d->request->host)) {
        follow_call(d, call);
    } else {
        callback_dismiss(d->callback, call->port);
        execd_explain_wrong_host(&r, execd_target(d->execd), call->host);
        fail(d, &r, !*d->task); /* final only if execd's answer bears it out */
    }
}

static void report_no_call(struct direct *d)
{
    struct report r;

    report_init(&r, CAUSE_CALLBACK_BLOCKED, d->request->host,
                "execd accepted task %s, but its shepherd has not reached %s:%u", d->task,
                callback_address(d->callback, d->own).s, callback_port(d->callback));
    describe(d, &r, "shepherd's call back");
    REPORT_SET(r.likely,
               "a firewall drops connections to %s, or the shepherd hangs; Grid Engine "
               "kills the job when the shepherd gives up",
               d->request->from);
    REPORT_SET(r.check, "on %s: tail active_jobs/*/%s/trace in execd's spool directory",
               d->request->host, d->task);
    on_trouble(d, &r);
}

static void on_probed(void *arg, const struct probe_result *result)
{
    struct direct *d = arg;
    bool stalled = !result->ok && result->report.cause == CAUSE_DAEMON_STALLED;
    bool slow = result->ok && result->report.elapsed_ms >= BUSY_MS;

    stop_probing(d);
    if (d->client)
        return;
    if (stalled || slow)
        timer_in(d->timer, LOOK_AGAIN_MS);
    if (stalled)
        on_trouble(d, &result->report);
    else if (!slow)
        report_no_call(d);
}

/* An accepted task is waited for to the end: another request would only add another shepherd. On a
 * host so busy that execd is slow too, a late call is no sign of a firewall. */
static void on_no_call(void *arg)
{
    struct direct *d = arg;
    struct report lost = d->lost;
    struct probe_request request = {
        .target = *execd_target(d->execd), .depth = PROBE_HANDSHAKE, .done = on_probed, .arg = d};

    if (*lost.host)
        fail(d, &lost, true);
    else if (loop_now(d->request->loop) - d->asked_at >= d->request->settings->launch_timeout / 2)
        report_no_call(d);
    else
        d->probe = execd_probe_start(d->request->loop, &request);
}

static void on_answered(void *arg, const char *task)
{
    struct direct *d = arg;
    struct report r;

    if (d->client) /* a call came first */
        return;
    if (task) {
        REPORT_SET(d->task, "%s", task);
        d->lost = (struct report){0};
        /* Starting a shepherd takes a busy host longer than answering does. */
        timer_in(d->timer, execd_target(d->execd)->patience_ms * 7 / 5);
        return;
    }
    d->may_call = false;
    report_init(&r, CAUSE_TASK_REFUSED, d->request->host, "execd refused the task");
    describe(d, &r, "task request");
    fail(d, &r, true);
}

static void on_execd_slow(void *arg, const struct report *r)
{
    struct direct *d = arg;

    if (d->client)
        return;
    if (r->task == TASK_UNKNOWN) {
        d->lost = *r;
        timer_in(d->timer, SILENCE_WAIT_MS);
    }
    on_trouble(d, r);
}

static void on_execd_failed(void *arg, const struct report *r, bool may_pass)
{
    struct direct *d = arg;

    if (d->client)
        return;
    if (r->task == TASK_NOT_STARTED || !may_pass) {
        fail(d, r, may_pass);
        return;
    }
    d->lost = *r;
    timer_in(d->timer, LOST_ANSWER_WAIT_MS);
}

/* The job's id is "42" or "42.7". */
static void submit(struct direct *d)
{
    char *callback =
        xasprintf("%s:%u", callback_address(d->callback, d->own).s, callback_port(d->callback));
    char *rest;
    struct commlib_task task = {.job = (uint32_t)strtoul(d->request->job->id, &rest, 10),
                                .time = (uint32_t)time(NULL),
                                .owner = d->facts->owner,
                                .callback = callback,
                                .argv = d->request->argv,
                                .wrapper = d->facts->wrapper};

    task.array_task = *rest ? (uint32_t)strtoul(rest + 1, NULL, 10) : 1;
    execd_submit(d->execd, &task);
    d->asked_at = loop_now(d->request->loop);
    d->may_call = true;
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
    struct direct *d = xcalloc(1, sizeof *d);
    struct connector_target target;

    *d = (struct direct){
        .request = request, .facts = facts, .ports = ports, .events = events, .arg = arg};
    d->timer = timer_new(request->loop, on_no_call, d);
    host_config_target(facts, request, &target);
    d->execd = execd_open(request->loop, &target, EXECD_TAKE_TURNS, &ops, d);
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
