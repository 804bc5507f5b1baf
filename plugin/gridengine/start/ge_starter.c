/* Grid Engine's starter: chooses between the direct starter and the real qrsh for each attempt, and
 * finds the cause behind what either of them can only call a refusal or a failure.
 *
 *   facts -> [wait for a change of rsh_daemon to settle] -> direct --------+-> [probe] -> failed
 *                                                        -> probe -> qrsh -+ */
#include <stdlib.h>
#include <string.h>

#include "plugin/gridengine/rsh/credential.h"
#include "plugin/gridengine/start/commlib.h"
#include "plugin/gridengine/start/direct.h"
#include "plugin/gridengine/start/execd_probe.h"
#include "plugin/gridengine/start/ge_start.h"
#include "plugin/gridengine/start/qrsh.h"
#include "plugin/gridengine/start/qrsh_errors.h"

enum {
    WORDS_KEPT = 4096,
    START_UP_MS = 5000,    /* for an execd that has just begun to listen */
    SILENT_QRSH_MS = 1500, /* then it may be waiting for an answer that will never come */
    QUIET_WAIT_S = 3       /* a longer wait for execd's configuration is announced */
};

struct ge_attempt {
    struct start_request request;
    struct ge_starter_state *shared;
    const struct start_events *events;
    void *arg;
    struct host_config facts;
    struct host_config_query *query;
    struct timer *settled, *silent;
    struct probe *probe;
    struct direct *direct;
    void *qrsh;
    struct buf words;
    struct report failure; /* while a probe looks for a better one */
    bool may_pass, spoke, linked;
};

static void state_free(void *data)
{
    struct ge_starter_state *s = data;

    host_config_queries_free(&s->queries);
    callback_ports_close(&s->ports);
    strv_free(&s->were_down);
    free(s);
}

struct ge_starter_state *ge_starter_state(struct starter_state *state)
{
    if (!state->data)
        *state = (struct starter_state){xcalloc(1, sizeof(struct ge_starter_state)), state_free};
    return state->data;
}

static void fail(struct ge_attempt *a, const struct report *r, bool may_pass)
{
    if (r->cause == CAUSE_CONNECT_REFUSED && r->step_code == STEP_CONNECT_EXECD &&
        !strv_has(&a->shared->were_down, a->request.host))
        strv_add(&a->shared->were_down, a->request.host);
    a->events->failed(a->arg, r, may_pass);
}

static bool can_greet(const struct ge_attempt *a)
{
    return !(a->facts.sender.security & GE_SECURITY_OPAQUE);
}

/* Under MUNGE, an execd that does not believe qrsh never answers it, and qrsh waits for ever. */
static bool can_test_credential(const struct ge_attempt *a)
{
    const struct execd_sender *sender = &a->facts.sender;

    return sender->proven && execd_sender_uses_munge(sender) && munge_proof_is_built() &&
           *sender->user;
}

static void start_probe(struct ge_attempt *a, enum probe_depth depth,
                        void (*done)(void *arg, const struct probe_result *result),
                        void (*slow)(void *arg, const struct report *r))
{
    struct probe_request request = {.depth = can_greet(a) ? depth : PROBE_TCP,
                                    .take_turns = true,
                                    .done = done,
                                    .slow = slow,
                                    .arg = a};

    host_config_target(&a->facts, &a->request, &request.target);
    probe_free(a->probe);
    a->probe = execd_probe_sender(a->request.loop, &request,
                                  depth == PROBE_CREDENTIAL ? &a->facts.sender : NULL);
}

/* On a release that is not proven, an answer that we do not like may be our own greeting's fault.
 */
static bool convincing(const struct ge_attempt *a, const struct probe_result *result)
{
    enum cause cause = result->report.cause;

    return !result->ok &&
           (a->facts.sender.proven || (cause != CAUSE_UNKNOWN && cause != CAUSE_NAME_MISMATCH &&
                                       cause != CAUSE_CONNECTION_RESET));
}

static void explain_refusal(struct ge_attempt *a)
{
    struct report *r = &a->failure;

    if (a->facts.no_tasks) {
        REPORT_SET(r->observed, "execd refused the task, and the parallel environment has "
                                "control_slaves FALSE");
        REPORT_SET(r->check, "qconf -sp %s", getenv("PE"));
        a->may_pass = false;
        return;
    }
    REPORT_SET(r->likely, "other tasks hold all the job's slots on that host, or execd cannot "
                          "write to its spool directory");
    REPORT_SET(r->check, "qstat -g t; on %s: the file \"messages\" in execd's spool directory",
               r->host);
}

static void on_second_look(void *arg, const struct probe_result *result)
{
    struct ge_attempt *a = arg;

    if (convincing(a, result) &&
        (a->qrsh || result->report.cause == CAUSE_NAME_MISMATCH)) { /* direct saw the refusal */
        enum task_fate task = a->failure.task;

        a->failure = result->report;
        a->failure.task = task;
        a->may_pass = result->may_pass;
    } else if (a->failure.cause == CAUSE_TASK_REFUSED) {
        explain_refusal(a);
    }
    fail(a, &a->failure, a->may_pass);
}

static void start_qrsh(struct ge_attempt *a);

/* A refusal or a wrong certificate can come from another host's execd, and qrsh's words fit many
 * causes. The question about its name makes an execd report to qmaster late for a while, so it is
 * asked only once. */
static void on_failed(void *arg, const struct report *r, bool may_pass)
{
    struct ge_attempt *a = arg;
    bool not_secured = r->step_code == STEP_SECURE_EXECD;
    bool refused = r->cause == CAUSE_TASK_REFUSED || (not_secured && r->cause == CAUSE_AUTH_FAILED);

    a->failure = *r;
    a->may_pass = may_pass;
    timer_at(a->silent, NEVER);
    if (not_secured && !a->qrsh && a->request.settings->launch_starter == STARTER_AUTO)
        start_qrsh(a); /* its TLS may succeed where ours has not */
    else if (a->linked || (!refused && !a->qrsh))
        fail(a, r, may_pass);
    else if (refused && a->request.attempt == 1 && !a->facts.no_tasks)
        start_probe(a, PROBE_NAME, on_second_look, NULL);
    else if (a->qrsh)
        start_probe(a, PROBE_FULL_SIZE, on_second_look, NULL);
    else
        on_second_look(a, &(struct probe_result){.ok = true});
}

static void on_output(void *arg, const char *data, size_t len)
{
    struct ge_attempt *a = arg;

    a->spoke = true;
    if (a->qrsh)
        buf_add(&a->words, data, MIN(len, WORDS_KEPT - a->words.len));
    a->events->output(a->arg, data, len);
}

static void on_trouble(void *arg, const struct report *r)
{
    struct ge_attempt *a = arg;

    a->events->trouble(a->arg, r);
}

/* Once the agent has linked, qrsh's complaint means that only the first hop broke, if the pair is
 * in use. That is no sign that the agent has ended. */
static void on_ended(void *arg, int status)
{
    struct ge_attempt *a = arg;
    struct report r;
    bool may_pass;

    if ((!a->linked || a->facts.daemon == TRANSPORT_PAIR) &&
        qrsh_errors_explain(buf_str(&a->words), a->request.host, &r, &may_pass)) {
        REPORT_SET(r.step, "qrsh -inherit");
        on_failed(a, &r, may_pass);
    } else {
        a->events->ended(a->arg, status);
    }
}

static const struct start_events inner_events = {on_output, on_trouble, on_failed, on_ended};

static void start_qrsh(struct ge_attempt *a)
{
    a->qrsh = qrsh_start(&a->request, &a->facts, &inner_events, a);
    if (can_test_credential(a))
        timer_in(a->silent, SILENT_QRSH_MS);
}

static void on_slow_in_silence(void *arg, const struct report *r)
{
    if (!((struct ge_attempt *)arg)->spoke)
        on_trouble(arg, r);
}

static void on_look_at_silence(void *arg, const struct probe_result *result)
{
    struct ge_attempt *a = arg;
    struct report r = result->report;

    r.task = TASK_UNKNOWN;
    if (!a->spoke && !result->ok && r.cause == CAUSE_AUTH_FAILED &&
        r.step_code != STEP_SECURE_EXECD)
        fail(a, &r, result->may_pass);
}

static void look_at_silence(void *arg)
{
    struct ge_attempt *a = arg;

    if (!a->spoke)
        start_probe(a, PROBE_CREDENTIAL, on_look_at_silence, on_slow_in_silence);
}

static void on_first_look(void *arg, const struct probe_result *result)
{
    struct ge_attempt *a = arg;

    if (convincing(a, result) && result->report.step_code != STEP_SECURE_EXECD)
        fail(a, &result->report, result->may_pass);
    else
        start_qrsh(a);
}

/* What keeps the direct starter from working at all, or NULL. */
static const char *direct_obstacle(const struct ge_attempt *a)
{
    if (!munge_proof_is_built())
        return "qtether was built without MUNGE";
    if (a->facts.daemon == TRANSPORT_BUILTIN || a->facts.daemon == TRANSPORT_OTHER)
        return "this host's rsh_daemon is not qtether's";
    if (!can_greet(a))
        return "qtether cannot talk to execd in this cell's security_mode";
    if (!*a->facts.sender.user)
        return "the job's owner has no name on the sender";
    if (!commlib_argv_valid(a->request.argv))
        return "qtether's path cannot be sent to execd";
    return NULL;
}

static void choose(struct ge_attempt *a)
{
    enum starter_choice choice = a->request.settings->launch_starter;
    const char *obstacle = direct_obstacle(a);
    bool known = a->facts.sender.proven && a->facts.daemon == TRANSPORT_PAIR;
    struct report r;

    if (choice == STARTER_DIRECT && obstacle) {
        report_init(&r, CAUSE_VERSION_MISMATCH, a->request.host,
                    "launch.starter is \"direct\", but %s", obstacle);
        REPORT_SET(r.step, "choosing the starter");
        fail(a, &r, false);
    } else if (choice == STARTER_DIRECT || (choice == STARTER_AUTO && known && !obstacle)) {
        a->direct = direct_start(&a->request, &a->facts, &a->shared->ports, &inner_events, a);
    } else if (a->request.attempt > 1 && can_test_credential(a)) {
        start_probe(a, PROBE_CREDENTIAL, on_first_look, on_trouble);
    } else if (can_greet(a)) {
        start_probe(a, a->facts.sender.proven ? PROBE_FULL_SIZE : PROBE_HANDSHAKE, on_first_look,
                    on_trouble);
    } else {
        start_qrsh(a);
    }
}

static void on_look_after_outage(void *arg, const struct probe_result *result)
{
    struct ge_attempt *a = arg;

    if (convincing(a, result)) {
        fail(a, &result->report, result->may_pass);
        return;
    }
    for (size_t i = a->shared->were_down.count; i-- > 0;)
        if (strcmp(a->shared->were_down.v[i], a->request.host) == 0)
            strv_remove(&a->shared->were_down, i);
    timer_in(a->settled, START_UP_MS);
}

/* A client that meets the wrong kind of rsh_daemon gets the job killed. */
static void on_facts(void *arg, const struct host_config *facts)
{
    struct ge_attempt *a = arg;
    struct report r;

    a->query = NULL;
    a->facts = *facts;
    if (strv_has(&a->shared->were_down, a->request.host)) {
        start_probe(a, PROBE_HANDSHAKE, on_look_after_outage, on_trouble);
        return;
    }
    if (!facts->settles_s) {
        choose(a);
        return;
    }
    timer_in(a->settled, facts->settles_s * UINT64_C(1000));
    if (facts->settles_s > QUIET_WAIT_S) {
        report_init(&r, CAUSE_TASK_REFUSED, a->request.host,
                    "rsh_daemon has just been changed; waiting %u s for execd to take it up",
                    facts->settles_s);
        REPORT_SET(r.step, "choosing the starter");
        on_trouble(a, &r);
    }
}

static void ask_facts(void *arg)
{
    struct ge_attempt *a = arg;

    a->query = host_config_ask(&a->shared->queries, a->request.loop, a->request.host, on_facts, a);
}

static void *start(const struct start_request *request, const struct start_events *events,
                   void *arg)
{
    struct ge_attempt *a = xcalloc(1, sizeof *a);

    *a = (struct ge_attempt){.request = *request, .events = events, .arg = arg};
    a->shared = ge_starter_state(request->state);
    a->settled = timer_new(request->loop, ask_facts, a);
    a->silent = timer_new(request->loop, look_at_silence, a);
    ask_facts(a);
    return a;
}

static void linked(void *arg)
{
    struct ge_attempt *a = arg;

    a->linked = true;
    buf_free(&a->words);
}

static void attempt_free(void *arg)
{
    struct ge_attempt *a = arg;

    host_config_cancel(a->query);
    timer_free(a->settled);
    timer_free(a->silent);
    probe_free(a->probe);
    direct_free(a->direct);
    if (a->qrsh)
        held_command_free(a->qrsh);
    buf_free(&a->words);
    free(a);
}

const struct starter gridengine_starter = {start, linked, attempt_free};
