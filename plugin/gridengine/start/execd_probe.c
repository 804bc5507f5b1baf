#include "plugin/gridengine/start/execd_probe.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/job/hostname.h"
#include "plugin/gridengine/start/execd.h"

struct execd_probe {
    struct probe base;
    struct loop *loop;
    struct probe_request request;
    uint64_t began;
    struct connector *connector;
    struct execd *execd;
    char owner[256]; /* of the task to ask for, if any */
    struct probe_result result;
};

void execd_explain_wrong_host(struct report *r, const struct connector_target *target,
                              const char *other)
{
    struct net_text address = net_address_text(&target->address);

    report_init(r, CAUSE_NAME_MISMATCH, target->host,
                "to %s this name is %s, but to the execd at "
                "that address it is the address of %s",
                target->from, address.s, other);
    connector_describe(r, target, "name look-up", -1);
    REPORT_SET(r->likely, "the hosts file or the name service of %s has a wrong address",
               target->from);
    REPORT_SET(r->check, "on %s and on %s: getent hosts %s %s", target->from, other, target->host,
               address.s);
}

static void stop(struct execd_probe *p)
{
    connector_free(p->connector);
    execd_free(p->execd);
    p->connector = NULL;
    p->execd = NULL;
}

static void finish(struct execd_probe *p)
{
    struct probe_result result = p->result;

    result.report.elapsed_ms = (unsigned)(loop_now(p->loop) - p->began);
    stop(p);
    p->request.done(p->request.arg, &result);
}

static void on_failed(void *arg, const struct report *r, bool may_pass)
{
    struct execd_probe *p = arg;

    p->result = (struct probe_result){.may_pass = may_pass, .report = *r};
    p->result.report.task = TASK_NOT_STARTED;
    finish(p);
}

static void on_slow(void *arg, const struct report *r)
{
    struct execd_probe *p = arg;

    if (p->request.slow)
        p->request.slow(p->request.arg, r);
    else
        on_failed(p, r, true);
}

static void note_success(struct execd_probe *p, int fd, const struct endpoint *address)
{
    p->result = (struct probe_result){.ok = true, .address = *address};
    REPORT_SET(p->result.report.host, "%s", p->request.target.host);
    connector_describe(&p->result.report, &p->request.target, "", fd);
}

static void on_connected(void *arg, int fd, const struct endpoint *address)
{
    note_success(arg, fd, address);
    close(fd);
    finish(arg);
}

static void on_ready(void *arg)
{
    struct execd_probe *p = arg;
    const struct connector_target *target = execd_target(p->execd);
    const char *name = execd_name(p->execd);
    struct report r;

    note_success(p, execd_fd(p->execd), &target->address);
    if (*p->owner) {
        execd_submit(p->execd, &(struct commlib_task){.job = UINT32_MAX,
                                                      .array_task = UINT32_MAX,
                                                      .owner = p->owner,
                                                      .callback = "",
                                                      .wrapper = NULL,
                                                      .argv = (char *[]){"true", NULL}});
    } else if (p->request.depth != PROBE_NAME) {
        execd_close(p->execd, p->request.depth == PROBE_FULL_SIZE);
    } else if (*name && !hostname_same_short(name, target->host)) {
        execd_explain_wrong_host(&r, target, name);
        on_failed(p, &r, false);
    } else {
        finish(p);
    }
}

static void on_closed(void *arg)
{
    finish(arg);
}

static void on_answered(void *arg, const char *task)
{
    (void)task;
    finish(arg);
}

static void destroy(struct probe *base)
{
    stop((struct execd_probe *)base);
    free(base);
}

struct probe *execd_probe_sender(struct loop *loop, const struct probe_request *request,
                                 const struct execd_sender *sender)
{
    static const struct connector_ops connector_ops = {on_connected, on_slow, on_failed};
    static const struct execd_ops execd_ops = {.ready = on_ready,
                                               .answered = on_answered,
                                               .closed = on_closed,
                                               .slow = on_slow,
                                               .failed = on_failed};
    struct execd_probe *p = xcalloc(1, sizeof *p);
    unsigned flags = (request->take_turns ? EXECD_TAKE_TURNS : 0) |
                     (request->depth == PROBE_NAME ? EXECD_ASK_NAME : 0);

    *p = (struct execd_probe){
        .base = {destroy}, .loop = loop, .request = *request, .began = loop_now(loop)};
    p->request.target.connect_step = STEP_CONNECT_EXECD;
    REPORT_SET(p->owner, "%s", sender ? sender->user : "");
    if (request->depth == PROBE_TCP)
        p->connector = connector_start(loop, &p->request.target, &connector_ops, p);
    else
        p->execd = execd_open(loop, &request->target, sender, flags, &execd_ops, p);
    return &p->base;
}

struct probe *execd_probe_start(struct loop *loop, const struct probe_request *request)
{
    return execd_probe_sender(loop, request, NULL);
}
