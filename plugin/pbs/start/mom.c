#include "plugin/pbs/start/mom.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "lib/util/io.h"

struct mom_probe {
    struct probe base;
    struct loop *loop;
    struct connector_target target;
    void (*done)(void *arg, const struct probe_result *result);
    void *arg;
    uint64_t began;
    struct connector *connector;
    struct timer *patience;
    struct watch *watch;
    int fd;
};

static void stop(struct mom_probe *p)
{
    connector_free(p->connector);
    timer_free(p->patience);
    watch_free(p->watch);
    io_close(&p->fd);
    p->connector = NULL;
    p->patience = NULL;
    p->watch = NULL;
}

static void finish(struct mom_probe *p, struct probe_result *result)
{
    result->report.elapsed_ms = (unsigned)(loop_now(p->loop) - p->began);
    stop(p);
    p->done(p->arg, result);
}

static void on_failed(void *arg, const struct report *r, bool may_pass)
{
    finish(arg, &(struct probe_result){.may_pass = may_pass, .report = *r});
}

static void on_slow(void *arg, const struct report *r)
{
    on_failed(arg, r, true);
}

static void on_answer(void *arg, unsigned events)
{
    struct mom_probe *p = arg;
    struct probe_result result = {.ok = true, .address = p->target.address};

    (void)events;
    REPORT_SET(result.report.host, "%s", p->target.host);
    connector_describe(&result.report, &p->target, "", p->fd);
    finish(p, &result);
}

static void on_silence(void *arg)
{
    struct mom_probe *p = arg;
    struct report r;

    report_init(&r, CAUSE_DAEMON_STALLED, p->target.host,
                "pbs_mom accepted the connection on %s but did not answer",
                net_text(&p->target.address).s);
    connector_describe(&r, &p->target, "greeting pbs_mom", p->fd);
    REPORT_SET(r.likely, "pbs_mom is stopped, or waits for a file system, a hook, or a task's "
                         "connection to the job's first host that a firewall drops");
    REPORT_SET(r.check, "on %s: ps -o stat,wchan,cmd -C pbs_mom; ss -tn state syn-sent",
               p->target.host);
    on_failed(p, &r, true);
}

static void on_connected(void *arg, int fd, const struct endpoint *address)
{
    struct mom_probe *p = arg;

    p->fd = fd;
    p->target.address = *address;
    shutdown(fd, SHUT_WR);
    p->watch = watch_new(p->loop, fd, on_answer, p);
    watch_set(p->watch, WATCH_READ);
    timer_in(p->patience, p->target.patience_ms);
}

static void destroy(struct probe *base)
{
    stop((struct mom_probe *)base);
    free(base);
}

struct probe *mom_probe_start(struct loop *loop, const struct probe_request *request)
{
    static const struct connector_ops ops = {on_connected, on_slow, on_failed};
    struct mom_probe *p = xcalloc(1, sizeof *p);

    *p = (struct mom_probe){{destroy},    loop,           request->target, request->done,
                            request->arg, loop_now(loop), .fd = -1};
    p->patience = timer_new(loop, on_silence, p);
    p->connector = connector_start(loop, &p->target, &ops, p);
    return &p->base;
}
