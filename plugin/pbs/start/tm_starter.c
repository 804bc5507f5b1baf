/* The tm starter: follows what "qtether-tm start" says, and looks into a silence. */
#include "plugin/pbs/start/pbs_start.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/pbs/start/mom_inquiry.h"
#include "plugin/pbs/start/tm.h"
#include "plugin/pbs/start/tm_helper.h"
#include "plugin/pbs/start/tm_task.h"

enum {
    SILENCE_MS = 2500, /* a healthy MoM answers in about 50 ms */
    INQUIRE_AGAIN_MS = 5000
};

enum tm_phase {
    CONNECTING, /* to the MoM on this host */
    REQUESTING,
    STARTED,
    LINKED
};

struct tm_attempt {
    const struct start_request *request;
    const struct start_events *events;
    void *arg;
    struct tm_helper *helper;
    enum tm_phase phase;
    struct timer *silence;
    struct inquiry *inquiry;

    /* Since the last progress. */
    unsigned answers; /* to our probes */
    bool was_dead, troubled;
    enum cause trouble;
};

static void stop_inquiring(struct tm_attempt *a)
{
    inquiry_free(a->inquiry);
    a->inquiry = NULL;
    timer_at(a->silence, NEVER);
}

static void stop(struct tm_attempt *a)
{
    stop_inquiring(a);
    tm_helper_free(a->helper);
    a->helper = NULL;
}

static void describe(const struct tm_attempt *a, struct report *r)
{
    static const char *const steps[] = {"tm_init", "tm_spawn", "tm_subscribe", "tm_obit"};

    REPORT_SET(r->host, "%s", a->request->host);
    REPORT_SET(r->from, "%s", a->request->from);
    REPORT_SET(r->step, "%s", steps[a->phase]);
}

/* Another attempt is always safe, since a host's second agent is turned away. */
static void fail(struct tm_attempt *a, struct report *r, bool retry)
{
    stop(a);
    a->events->failed(a->arg, r, retry);
}

/* A MoM that was dead has forgotten the request, and PBS drops one that it cannot route. Since it
 * may only be slow, each attempt waits longer than the one before. */
static bool request_is_lost(const struct tm_attempt *a)
{
    return a->answers > (a->was_dead ? 0 : a->request->attempt);
}

/* A probe that fails does not end the attempt: a firewall may close a port that PBS does not need,
 * and a stopped MoM carries out the request when it continues. */
static void on_findings(void *arg, const struct report *found, bool answers)
{
    struct tm_attempt *a = arg;
    struct report r = *found;

    stop_inquiring(a);
    a->answers += answers;
    a->was_dead |= r.cause == CAUSE_CONNECT_REFUSED;
    if (a->phase == CONNECTING && strcmp(a->request->from, a->request->host) != 0)
        REPORT_SET(r.observed, "the sender's own MoM, on %s, is silent: %s", a->request->from,
                   found->observed);
    describe(a, &r);
    if (request_is_lost(a)) {
        if (a->was_dead) {
            r.cause = CAUSE_CONNECTION_RESET;
            REPORT_SET(r.observed, "pbs_mom was restarted and has not answered the request");
            *r.likely = '\0';
        }
        fail(a, &r, true);
        return;
    }
    timer_in(a->silence, INQUIRE_AGAIN_MS);
    if (answers || (a->troubled && a->trouble == r.cause))
        return;
    a->troubled = true;
    a->trouble = r.cause;
    a->events->trouble(a->arg, &r);
}

/* For each of three waits, so that a short launch.timeout still leaves time to find the cause. */
static uint64_t longest_wait(const struct tm_attempt *a)
{
    return a->request->settings->launch_timeout / 4;
}

static void on_silence(void *arg)
{
    struct tm_attempt *a = arg;
    const struct start_request *request = a->request;
    const char *silent = a->phase == CONNECTING ? request->from : request->host;

    a->inquiry =
        inquiry_start(request->loop, request->from, silent, longest_wait(a), on_findings, a);
}

static void progress(struct tm_attempt *a, enum tm_phase phase)
{
    if (a->phase == LINKED)
        return;
    stop_inquiring(a);
    a->phase = phase;
    a->answers = 0;
    a->was_dead = a->troubled = false;
    timer_in(a->silence, MIN(SILENCE_MS, longest_wait(a)));
}

/* Returns whether the cause can pass. */
static bool explain_error(const struct tm_attempt *a, unsigned error, struct report *r)
{
    const char *host = a->request->host;
    const char *from = a->request->from;

    if (a->phase == CONNECTING && error == TM_ERROR_ENVIRONMENT) {
        report_init(r, CAUSE_UNKNOWN, host, "PBS's task manager lacks a variable (error %u)",
                    error);
        REPORT_SET(r->likely, "PBS_JOBCOOKIE, PBS_NODENUM, PBS_TASKNUM or PBS_MOMPORT was unset");
        return false;
    }
    if (a->phase == CONNECTING || error == TM_ERROR_NOT_CONNECTED) {
        report_init(r, error == TM_ERROR_SYSTEM ? CAUSE_CONNECT_REFUSED : CAUSE_CONNECTION_RESET,
                    host, "the sender's own MoM, on %s, is not there or hung up (PBS error %u)",
                    from, error);
        REPORT_SET(r->likely, "pbs_mom on %s has ended, or no longer knows the job", from);
        REPORT_SET(r->check, "pbsnodes %.*s", (int)hostname_short_length(from), from);
        return true;
    }
    if (error == TM_ERROR_SISTER_SYSTEM) {
        report_init(r, CAUSE_CALLBACK_BLOCKED, host,
                    "pbs_mom took the request and could not set the task up (PBS error %u)", error);
        REPORT_SET(r->likely,
                   "%s cannot connect to pbs_demux on the job's first host; or the home "
                   "directory is missing there, or a hook refused the task",
                   host);
    } else if (error == TM_ERROR_SYSTEM) {
        report_init(r, CAUSE_UNKNOWN, host,
                    "PBS could not deliver or carry out the request "
                    "(PBS error %u, \"system error\")",
                    error);
        REPORT_SET(r->likely, "pbs_mom on %s is down or cut off, or could not fork", host);
    } else {
        report_init(r, CAUSE_TASK_REFUSED, host, "pbs_mom refused the request (PBS error %u)",
                    error);
        REPORT_SET(r->likely, "the job is ending, or the host was released from it");
    }
    REPORT_SET(r->check, "pbsnodes %.*s; on %s: tracejob '%s'", (int)hostname_short_length(host),
               host, host, a->request->job->id);
    return error == TM_ERROR_SISTER_SYSTEM || error == TM_ERROR_SYSTEM;
}

static void on_error(struct tm_attempt *a, unsigned error)
{
    struct report r;
    bool retry = explain_error(a, error, &r);

    describe(a, &r);
    fail(a, &r, retry);
}

static void on_task_ended(struct tm_attempt *a, int status)
{
    const char *host = a->request->host;
    struct report r;

    if (a->phase == LINKED || (status != TM_STATUS_NO_EXEC && status != TASK_STATUS_NO_LIBRARY &&
                               status != TASK_STATUS_NO_MAILBOX)) {
        stop(a);
        a->events->ended(a->arg, status < TM_STATUS_SIGNAL
                                     ? status
                                     : status - TM_STATUS_SIGNAL + EXIT_SIGNAL_BASE);
        return;
    }
    if (status == TM_STATUS_NO_EXEC) {
        report_init(&r, CAUSE_AGENT_MISSING, host, "pbs_mom could not run " PATH_TM);
        REPORT_SET(r.likely, "qtether is not installed there under the same prefix");
        REPORT_SET(r.check, "on %s: ls -l " PATH_TM, host);
    } else if (status == TASK_STATUS_NO_MAILBOX) {
        report_init(&r, CAUSE_CALLBACK_BLOCKED, host,
                    "its agent cannot hand in its key through ~/.local/state/qtether; the job's "
                    "stderr says why");
        REPORT_SET(r.likely, "the hosts do not share the home directory, as they must on Torque");
        REPORT_SET(r.check, "on both hosts: df ~");
    } else {
        report_init(&r, CAUSE_AGENT_MISSING, host,
                    "PBS's task manager library was not found "
                    "there; the job's stderr has the paths tried");
        REPORT_SET(r.check, "on %s: " PATH_TM " library", host);
    }
    describe(a, &r);
    REPORT_SET(r.step, "starting the agent");
    fail(a, &r, false);
}

static void on_unusable(struct tm_attempt *a, const char *why, bool retry)
{
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, a->request->host, "%s", why);
    describe(a, &r);
    fail(a, &r, retry);
}

static void pass_output(struct tm_attempt *a, const char *line)
{
    char *whole = xasprintf("%s\n", line);

    progress(a, STARTED);
    a->events->output(a->arg, whole, strlen(whole));
    free(whole);
}

static void on_said(void *arg, const char *word, const char *rest)
{
    struct tm_attempt *a = arg;
    uint64_t number;

    if (!strcmp(word, "connected"))
        progress(a, REQUESTING);
    else if (!strcmp(word, "started") || !strcmp(word, "waiting"))
        progress(a, STARTED);
    else if (!strcmp(word, "output"))
        pass_output(a, rest);
    else if (!strcmp(word, "unusable"))
        on_unusable(a, rest, false);
    else if (!strcmp(word, "error") && text_uint(rest, INT32_MAX, &number))
        on_error(a, (unsigned)number);
    else if (!strcmp(word, "ended") && text_uint(rest, INT32_MAX, &number))
        on_task_ended(a, (int)number);
}

static void on_helper_ended(void *arg, int status)
{
    char why[sizeof PATH_TM + 64];

    snprintf(why, sizeof why, "%s ended with status %d", PATH_TM, status);
    on_unusable(arg, why, status > EXIT_SIGNAL_BASE);
}

static void *start(const struct start_request *request, const struct start_events *events,
                   void *arg)
{
    static const struct tm_helper_events helper_events = {on_said, on_helper_ended};
    struct tm_attempt *a = xcalloc(1, sizeof *a);
    struct strv words = {0};

    *a = (struct tm_attempt){.request = request, .events = events, .arg = arg};
    strv_add(&words, "start");
    strv_add(&words, request->host);
    strv_addf(&words, "%u", request->place);
    strv_add_all(&words, request->argv);
    a->helper = tm_helper_start(request->loop, words.v, &helper_events, a);
    strv_free(&words);
    a->silence = timer_new(request->loop, on_silence, a);
    timer_in(a->silence, MIN(SILENCE_MS, longest_wait(a)));
    return a;
}

static void linked(void *attempt)
{
    struct tm_attempt *a = attempt;

    a->phase = LINKED;
    stop_inquiring(a);
    if (a->helper)
        tm_helper_close_input(a->helper);
}

static void attempt_free(void *attempt)
{
    struct tm_attempt *a = attempt;

    stop(a);
    timer_free(a->silence);
    free(a);
}

const struct starter tm_starter = {start, linked, attempt_free};
