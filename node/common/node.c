#include "node/common/node.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/util/descendants.h"
#include "lib/util/fdlimit.h"
#include "lib/util/io.h"
#include "node/common/admission.h"
#include "node/common/agent_start.h"
#include "node/common/relay.h"
#include "node/keeper/keeper.h"

enum {
    TERM_GRACE_MS = 1000, /* from SIGTERM to SIGKILL */
    END_MS = 10000,       /* for everything: links, children's keepers, tasks */
    POLL_MOST_MS = 25,
};

struct node_ending {
    struct timer *timer;
    uint64_t began;
    bool links_closed, swept;
};

void node_tell(struct node *n, unsigned to, qt_body body)
{
    tree_send(n->tree, &(qt_msg){.node = to, .body = body});
}

void node_log(struct node *n, json_t *event)
{
    char *text = xcheck(json_dumps(event, JSON_COMPACT));

    node_tell(n, QT_LEADER, (qt_body){QT_EVENT, {.json = text}});
    free(text);
    json_decref(event);
}

void node_answer(struct node *n, const struct asker *to, qt_body body)
{
    tree_send(n->tree, &(qt_msg){to->node, to->client, true, to->tag, body});
}

void node_answer_report(struct node *n, const struct asker *to, qt_msg_type type,
                        const struct report *r)
{
    node_answer(n, to, (qt_body){type, {.report = wire_from_report(r)}});
}

void node_tell_news(struct node *n, unsigned to, qt_msg_type type, unsigned about,
                    qt_host_state state, const struct report *r)
{
    qt_report wire = r ? wire_from_report(r) : (qt_report){0};

    node_tell(n, to, (qt_body){type, {.news = {about, state, r ? &wire : NULL, ""}}});
}

qt_job node_describe_job(const struct node *n, struct buf *store)
{
    struct strv settings = {0};

    settings_export(&n->settings, &settings);
    strv_pack(settings.v, store);
    strv_free(&settings);
    return (qt_job){n->job.scheduler,  (char *)n->job.id, n->hosts,
                    wire_words(store), n->leader_in_job,  n->ends_abruptly};
}

void node_suspend(struct node *n, bool suspended)
{
    if (n->suspended == suspended)
        return;
    n->suspended = suspended;
    relay_suspend(n->relay, suspended);
    if (n->role->suspension)
        n->role->suspension(n);
}

static void on_paused(void *arg, bool paused)
{
    node_suspend(arg, paused);
}

static void refuse_unknown(struct node *n, const qt_msg *request)
{
    struct asker asker = asker_of(request);
    struct report r;

    wire_explain_unknown(request, n->host, &r);
    node_answer_report(n, &asker, QT_FAILED, &r);
}

static void on_message(void *arg, qt_msg *msg)
{
    struct node *n = arg;
    bool from_leader = msg->node == QT_LEADER && !msg->client;

    if (msg->answer && msg->client) {
        relay_answer(n->relay, msg);
    } else if (msg->body.type == QT_UNKNOWN_MSG) {
        refuse_unknown(n, msg);
    } else if (msg->body.type == QT_SUSPEND && from_leader) {
        node_suspend(n, BODY(msg).suspend);
    } else if (msg->body.type == QT_START_HOST && from_leader) {
        agent_start_begin(n->agent_start, &BODY(msg).start);
    } else {
        if (msg->body.type == QT_HOST_NEWS && from_leader)
            relay_news(n->relay, &BODY(msg).news);
        n->role->message(n, msg);
    }
}

/* What was lost may have been output or a task's end, so the two cannot go on. The leader gives
 * one of them up, and tells all who had tasks there. */
static void on_garbled(void *arg, unsigned from)
{
    struct node *n = arg;
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, "", "%s",
                from == QT_LEADER ? "its agent could not decode a message from the leader"
                                  : "a message from its agent could not be decoded");
    REPORT_SET(r.from, "%s", n->host);
    REPORT_SET(r.likely, "the hosts have different builds of qtether");
    node_tell_news(n, QT_LEADER, QT_CHILD_NEWS, from == QT_LEADER ? n->id : from, QT_HOST_GONE, &r);
}

static void on_reach(void *arg, unsigned node, bool reachable)
{
    struct node *n = arg;

    if (reachable)
        agent_start_linked(n->agent_start, node);
    if (n->role->reach && !n->ending)
        n->role->reach(n, node, reachable);
}

static void on_child_down(void *arg, unsigned node, const struct report *r)
{
    struct node *n = arg;
    struct report seen;

    if (r) {
        seen = *r;
        REPORT_SET(seen.from, "%s", n->host);
    }
    node_tell_news(n, QT_LEADER, QT_CHILD_NEWS, node, r ? QT_HOST_SILENT : QT_HOST_GONE,
                   r ? &seen : NULL);
}

static void on_over(void *arg, enum tree_end why)
{
    node_end(arg, why == TREE_JOB_OVER);
}

static void on_terminate(void *arg, int sig)
{
    struct node *n = arg;

    (void)sig;
    node_end(n, n->id == QT_LEADER);
}

void node_prepare_process(void)
{
    /* Warnings of qsub -notify, and whatever else is meant for the job's own programs. */
    static const int ignored[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE,
                                  SIGALRM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU, SIGXFSZ};

    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    io_reserve_stdio();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* If the keeper is killed, the sweeping is ours. An agent that leads its session has none: its
     * parent is pbs_mom, which it must outlive. */
    if (getsid(0) != getpid())
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    fdlimit_raise();
}

void node_start(struct node *n, int listener)
{
    static const struct tree_ops ops = {on_message,    on_garbled, on_reach,
                                        on_child_down, on_over,    on_paused};
    struct tree_config config = {
        .self = n->id,
        .nodes = n->hosts + 1,
        .key = n->key,
        .settings = &n->settings,
        .ancestors = n->ancestors,
        .ancestor_count = n->ancestor_count,
        .leader_in_job = n->leader_in_job,
    };

    n->tree = tree_new(n->loop, &config, &ops, n);
    n->admission = admission_new(n);
    n->agent_start = agent_start_new(n);
    n->relay = relay_new(n, listener);
    loop_reap(n->loop);
    loop_on_signal(n->loop, SIGTERM, on_terminate, n);
}

static void check_ending(void *arg)
{
    struct node *n = arg;
    struct node_ending *e = n->ending;
    uint64_t spent = loop_now(n->loop) - e->began;

    e->swept = e->swept || !descendants_sweep(spent < TERM_GRACE_MS ? 0 : SIGKILL, HOLDER_NAME);
    /* A task of the scheduler's that outlives the job is accounted as failed, so wait for them. */
    if (spent >= END_MS ||
        (e->swept && e->links_closed && !(n->job_over && agent_start_busy(n->agent_start))))
        loop_stop(n->loop);
    else
        timer_in(e->timer, MIN(1 + spent / 4, POLL_MOST_MS));
}

static void on_links_closed(void *arg)
{
    struct node *n = arg;

    n->ending->links_closed = true;
    timer_soon(n->ending->timer);
}

void node_end(struct node *n, bool job_over)
{
    if (n->ending)
        return;
    n->job_over = job_over;
    n->ending = xcalloc(1, sizeof *n->ending);
    n->ending->began = loop_now(n->loop);
    n->ending->timer = timer_new(n->loop, check_ending, n);
    tree_close(n->tree, job_over ? QT_BYE_JOB_OVER : QT_BYE_LEAVING, on_links_closed);
    relay_end(n->relay);
    if (n->role->ending)
        n->role->ending(n);
    n->ending->swept =
        !descendants_sweep(SIGTERM, HOLDER_NAME) || !descendants_sweep(SIGCONT, HOLDER_NAME);
    timer_in(n->ending->timer, 1);
}

void node_free(struct node *n)
{
    agent_start_free(n->agent_start);
    starter_state_free(&n->starter_state);
    admission_free(n->admission);
    tree_free(n->tree);
    key_free(n->key);
    free(n->ancestors);
    if (n->ending)
        timer_free(n->ending->timer);
    free(n->ending);
    relay_free(n->relay); /* last: a client may be waiting for this as the sign of our end */
}
