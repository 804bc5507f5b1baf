#include "guest/guest_link.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "guest/job_standing.h"
#include "lib/client/key_drop.h"
#include "lib/client/ticket.h"
#include "lib/tree/bridge.h"
#include "lib/util/io.h"

enum {
    FIRST_CALL_MS = 15000,
    CALL_MS = 5000,
    PAUSE_MS = 250,
    NOTICE_MS = 2000,
    ASK_AGAIN_MS = 10000,
    REFUSED_MS = 5000 /* by a leader of which no scheduler says that it lives */
};

/* Its thread has ID and STANDING. */
struct standing_question {
    struct guest_link *link;
    struct job job;
    enum job_standing standing;
};

struct guest_link {
    struct loop *loop;
    struct ticket ticket;
    struct key *key;
    char *key_path;
    struct guest_link_result result;
    bool unreached;
    struct settings settings;
    struct bridge *bridge;

    /* While the connection is broken. */
    struct timer *pause;
    uint64_t broken_at, refused_since, asked_at;
    bool told, runs;
};

/* The user's terminal may be raw. */
static void say(const struct guest_link *g, const char *news)
{
    dprintf(STDERR_FILENO, "qtether: %s: the connection to job %s %s%s\n", g->ticket.host,
            g->result.job.id, news, isatty(STDERR_FILENO) ? "\r" : "");
}

static void end_first_call(struct guest_link *g)
{
    unlink(g->key_path);
    if (g->result.linked)
        io_write_all(GUEST_WORDS_FD, &g->result, sizeof g->result);
    else
        loop_stop(g->loop);
}

static void end(struct guest_link *g, enum cause cause, const char *observed)
{
    struct report r;

    report_init(&r, cause, g->ticket.host, "%s", observed);
    r.task = TASK_UNKNOWN;
    REPORT_SET(r.check, "qtether why %s", g->result.job.id);
    io_write_all(GUEST_WORDS_FD, &r, sizeof r);
    loop_stop(g->loop);
}

static void on_job_over(void *arg)
{
    end(arg, CAUSE_AGENT_DIED, "the job has ended");
}

static void call(struct guest_link *g, struct key *key, uint64_t timeout_ms,
                 void (*done)(void *arg, const struct dial_result *result))
{
    qt_hello hello = {QT_PROTOCOL, key_drop_guest_number(key_fingerprint(g->key)), NULL};

    dial_start(g->loop,
               &(struct dial_request){key, g->ticket.leader, g->ticket.at, hello, timeout_ms}, done,
               g);
}

static bool is_welcome(const struct dial_result *result)
{
    return result->conn && result->answer->type == QT_WELCOME;
}

static void ask_standing(void *arg)
{
    struct standing_question *q = arg;

    q->standing = job_standing_ask(q->job.scheduler, q->job.id, NULL);
}

static void take_standing(void *arg, bool wanted)
{
    struct standing_question *q = arg;

    if (wanted && q->link->broken_at != NEVER) {
        q->link->runs = q->standing == STANDING_RUNS;
        if (!q->link->runs && q->standing != STANDING_UNKNOWN)
            on_job_over(q->link);
    }
    free(q);
}

/* A leader that was killed with its job refuses calls, but so may a firewall. */
static void note_refusal(struct guest_link *g, bool refused)
{
    uint64_t now = loop_now(g->loop);

    g->refused_since = refused ? MIN(g->refused_since, now) : NEVER;
    if (!refused ||
        (g->asked_at != NEVER && now - g->asked_at < MIN(now - g->refused_since, ASK_AGAIN_MS) / 2))
        return;

    struct standing_question *q = xcalloc(1, sizeof *q);
    *q = (struct standing_question){.link = g, .job = g->result.job};
    g->asked_at = now;
    loop_offload(g->loop, ask_standing, take_standing, q);
}

static void on_called_again(void *arg, const struct dial_result *result)
{
    struct guest_link *g = arg;
    uint64_t now = loop_now(g->loop);

    if (is_welcome(result)) {
        if (g->told)
            say(g, "is mended");
        g->broken_at = NEVER;
        bridge_attach(g->bridge, result->conn);
        return;
    }

    qt_bye bye = result->conn ? FRAME(result->answer).bye : 0;
    conn_free(result->conn);
    note_refusal(g, result->refused);
    if (bye == QT_BYE_JOB_OVER || bye == QT_BYE_LEAVING ||
        (!g->runs && g->refused_since != NEVER && now - g->refused_since >= REFUSED_MS)) {
        on_job_over(g);
    } else if (bye || now - g->broken_at >= g->settings.link_timeout) {
        end(g, CAUSE_LINK_LOST,
            "the connection to the job broke, and was not mended within link.timeout");
    } else {
        if (!g->told && now - g->broken_at >= NOTICE_MS)
            say(g, "is broken; calling again");
        g->told |= now - g->broken_at >= NOTICE_MS;
        timer_in(g->pause, PAUSE_MS);
    }
}

static void call_again(void *arg)
{
    struct guest_link *g = arg;

    if (bridge_is_wanted(g->bridge))
        call(g, g->key, CALL_MS, on_called_again);
    else
        loop_stop(g->loop);
}

static void on_broken(void *arg, const char *why)
{
    struct guest_link *g = arg;

    (void)why;
    g->broken_at = loop_now(g->loop);
    g->refused_since = g->asked_at = NEVER;
    g->told = g->runs = false;
    timer_soon(g->pause);
}

static void fail(struct guest_link *g, const struct dial_result *result)
{
    qt_bye bye = result->conn && !is_welcome(result) ? FRAME(result->answer).bye : 0;
    struct error *err = &g->result.err;

    if (bye == QT_BYE_NO_GUESTS)
        error_set(err, "job %s cannot be entered: launch.enter is off", g->result.job.id);
    else if (bye == QT_BYE_NOT_VOUCHED)
        error_set(err,
                  "%s: auth-failed: job %s's leader found no file of its owner's at %s. Only the "
                  "owner can enter a job",
                  g->ticket.host, g->result.job.id, g->key_path);
    else
        ticket_explain(g->ticket.host, result, err);
    g->unreached = !result->conn;
    conn_free(result->conn);
    end_first_call(g);
}

static void on_first_call(void *arg, const struct dial_result *result)
{
    static const struct bridge_ops ops = {on_broken, on_job_over};
    struct guest_link *g = arg;

    if (!is_welcome(result)) {
        fail(g, result);
        return;
    }
    io_set_nonblocking(GUEST_SOCKET_FD);
    g->bridge = bridge_new(g->loop, GUEST_SOCKET_FD, &g->settings, &ops, g);
    bridge_attach(g->bridge, result->conn);
    g->result.linked = true;
    end_first_call(g);
}

static void on_looked_for(void *arg, const struct dial_result *result)
{
    struct guest_link *g = arg;
    const qt_briefing *briefing = is_welcome(result) ? FRAME(result->answer).briefing : NULL;

    if (!briefing || briefing->job.scheduler >= SCHEDULER_COUNT) {
        fail(g, result);
        return;
    }
    g->result.job.scheduler = briefing->job.scheduler;
    wire_to_settings(&briefing->job, &g->settings);
    conn_free(result->conn);
    call(g, g->key, FIRST_CALL_MS, on_first_call);
}

static int hand_in_key(struct guest_link *g, struct error *err)
{
    if (ticket_read(g->result.job.id, &g->ticket, err) < 0 || !(g->key = key_generate(err)))
        return -1;
    g->key_path = key_drop_of_guest(key_drop_guest_number(key_fingerprint(g->key)));
    return key_drop_leave(g->key_path, key_fingerprint(g->key))
               ? 0
               : error_sys(err, errno, "hand in a key for job %s: write %s", g->result.job.id,
                           g->key_path);
}

bool guest_link_serve(const char *job_id, bool *unreached, struct error *err)
{
    static struct guest_link g;

    g = (struct guest_link){.loop = loop_new(), .broken_at = NEVER};
    snprintf(g.result.job.id, sizeof g.result.job.id, "%s", job_id);
    if (hand_in_key(&g, err) < 0) {
        if (g.key_path)
            unlink(g.key_path);
        *unreached = !g.key;
        return false;
    }
    g.pause = timer_new(g.loop, call_again, &g);
    call(&g, g.ticket.key, FIRST_CALL_MS, on_looked_for);
    loop_run(g.loop);
    bridge_free(g.bridge);
    *unreached = g.unreached;
    *err = g.result.err;
    return g.result.linked;
}
