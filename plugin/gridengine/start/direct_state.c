#include "plugin/gridengine/start/direct_state.h"

#include <string.h>

#include "lib/job/hostname.h"
#include "plugin/gridengine/start/execd_probe.h"

void direct_state_asked(struct direct_state *s, const char *callback, uint64_t now_ms)
{
    s->phase = DIRECT_ASKED;
    s->asked_at = now_ms;
    s->may_call = true;
    REPORT_SET(s->callback, "%s", callback);
}

void direct_state_answered(struct direct_state *s, const char *task, uint64_t now_ms)
{
    struct report r;

    if (s->phase == DIRECT_FOLLOWING)
        return;
    if (task) {
        s->phase = DIRECT_ACCEPTED;
        REPORT_SET(s->task, "%s", task);
        s->lost = (struct report){0};
        if (now_ms - s->asked_at >= DIRECT_BUSY_ANSWER_MS)
            s->slowest_ms = now_ms - s->asked_at;
        /* Starting a shepherd takes a busy host longer than answering does. */
        s->ops->wake_in(s->arg, s->execd->patience_ms * 7 / 5);
        return;
    }
    s->may_call = false;
    report_init(&r, CAUSE_TASK_REFUSED, s->request->host, "execd refused the task");
    s->ops->describe(s->arg, &r, "task request");
    s->ops->failed(s->arg, &r, true);
}

void direct_state_execd_slow(struct direct_state *s, const struct report *r)
{
    if (s->phase == DIRECT_FOLLOWING)
        return;
    if (r->task == TASK_UNKNOWN) {
        s->lost = *r;
        s->ops->wake_in(s->arg, DIRECT_SILENCE_MS);
    }
    s->ops->trouble(s->arg, r);
}

void direct_state_execd_failed(struct direct_state *s, const struct report *r, bool may_pass)
{
    if (s->phase == DIRECT_FOLLOWING)
        return;
    if (r->task == TASK_NOT_STARTED || !may_pass) {
        s->ops->failed(s->arg, r, may_pass);
        return;
    }
    s->lost = *r;
    s->ops->wake_in(s->arg, DIRECT_LOST_ANSWER_MS);
}

static void stop_waiting(struct direct_state *s)
{
    s->probing = false;
    s->ops->wake_in(s->arg, NEVER);
}

/* Anyone can say these things, so they do not end the attempt. If they are true, Grid Engine is
 * about to end the job. */
static void report_bad_call(struct direct_state *s, const struct commlib_call *call)
{
    const char *host = s->request->host;
    struct report r;

    if (call->kind == COMMLIB_CALL_BUILTIN) {
        report_init(&r, CAUSE_VERSION_MISMATCH, host,
                    "the shepherd called back as rsh_daemon \"builtin\" does, not as qtether's");
        REPORT_SET(r.check, "qconf -sconf %s", host);
    } else {
        report_init(&r, CAUSE_UNKNOWN, host, "the shepherd could not start the task: %s",
                    call->text);
    }
    s->ops->describe(s->arg, &r, "shepherd's call back");
    REPORT_SET(r.likely, "Grid Engine will kill the job");
    stop_waiting(s);
    s->ops->trouble(s->arg, &r);
}

void direct_state_called(struct direct_state *s, const struct commlib_call *call)
{
    bool accepted = s->phase == DIRECT_ACCEPTED;
    struct report r;

    if (call->kind != COMMLIB_CALL_READY) {
        if (s->phase != DIRECT_FOLLOWING)
            report_bad_call(s, call);
    } else if (s->phase == DIRECT_FOLLOWING) {
        s->other_calls = true;
        s->ops->dismiss(s->arg, call->port);
    } else if (accepted && strcmp(basename(call->text), s->task) != 0) {
        s->ops->dismiss(s->arg, call->port); /* an earlier attempt's, or a stranger's */
    } else if (hostname_same_short(call->host, s->request->host)) {
        s->phase = DIRECT_FOLLOWING;
        stop_waiting(s);
        s->ops->follow(s->arg, call);
    } else {
        s->ops->dismiss(s->arg, call->port);
        execd_explain_wrong_host(&r, s->execd, call->host);
        s->ops->failed(s->arg, &r, !accepted); /* final only if execd's answer bears it out */
    }
}

static void report_busy_host(struct direct_state *s)
{
    struct report r;

    report_init(&r, CAUSE_HOST_BUSY, s->request->host,
                "execd accepted task %s and took up to %.1f s to answer; its shepherd has not "
                "called yet",
                s->task, (double)s->slowest_ms / 1000);
    s->ops->describe(s->arg, &r, "shepherd's call back");
    REPORT_SET(r.likely, "the host is short of processors or memory, and the task is only late");
    REPORT_SET(r.check, "qhost -h %s", s->request->host);
    s->ops->trouble(s->arg, &r);
}

/* A host that was slow once is not cleared by a quick answer: a daemon that wakes from sleep is
 * given a processor long before a new process is. */
static void report_no_call(struct direct_state *s)
{
    struct report r;

    if (s->slowest_ms) {
        report_busy_host(s);
        return;
    }
    report_init(&r, CAUSE_CALLBACK_BLOCKED, s->request->host,
                "execd accepted task %s, but its shepherd has not reached %s", s->task,
                s->callback);
    s->ops->describe(s->arg, &r, "shepherd's call back");
    REPORT_SET(r.likely,
               "a firewall drops connections to %s, or the shepherd hangs; Grid Engine "
               "kills the job when the shepherd gives up",
               s->request->from);
    REPORT_SET(r.check, "on %s: tail active_jobs/*/%s/trace in execd's spool directory",
               s->request->host, s->task);
    s->ops->trouble(s->arg, &r);
}

/* On a host so busy that execd is slow too, a late call is no sign of a firewall. */
void direct_state_wake(struct direct_state *s, uint64_t now_ms)
{
    struct report lost = s->lost;

    if (*lost.host) {
        s->ops->failed(s->arg, &lost, true);
    } else if (s->probed && now_ms - s->asked_at >= s->request->settings->launch_timeout / 2) {
        report_no_call(s);
    } else {
        s->probing = true;
        s->ops->probe(s->arg);
    }
}

void direct_state_probed(struct direct_state *s, const struct probe_result *result)
{
    bool stalled = !result->ok && result->report.cause == CAUSE_DAEMON_STALLED;
    bool slow = result->ok && result->report.elapsed_ms >= DIRECT_BUSY_MS;

    if (!s->probing)
        return;
    s->probing = false;
    s->probed = true;
    if (slow)
        s->slowest_ms = MAX(s->slowest_ms, (uint64_t)result->report.elapsed_ms);
    if (stalled) {
        s->ops->wake_in(s->arg, DIRECT_LOOK_AGAIN_MS);
        s->ops->trouble(s->arg, &result->report);
    } else {
        report_no_call(s);
    }
}

void direct_state_session_failed(struct direct_state *s, const struct report *r, bool may_pass)
{
    s->ops->failed(s->arg, r, may_pass || s->other_calls);
}
