/* qtether-agent PROTOCOL NODE PARENT-KEY PARENT-ADDRESSES TIMEOUT-MS
 * qtether-agent --died STATUS
 *
 * A job's agent on one host. Its keeper runs it; other users can read these arguments. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/net/dial.h"
#include "lib/net/meeting_port.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "node/agent/agent_status.h"
#include "node/agent/peer_probe.h"
#include "node/agent/tasks.h"
#include "node/common/announce.h"
#include "node/common/death_notice.h"
#include "node/keeper/keeper.h"
#include "plugin/common/starter.h"

enum {
    FIRST_CALL_MS = 5000, /* short, so that a blocked link is named early */
    CALL_MS = 15000,      /* longer than a listener holds a stranger */
    PAUSE_MOST_MS = 2000,
    DEATH_NOTICE_MS = 20000,

    /* A parent listens before it starts us, so a refusal means that it is gone, or a firewall. One
     * that lives starts another agent. */
    ALL_REFUSED_MS = 5000,
    SOME_REFUSED_MS = 20000,
};

struct agent {
    struct node node;
    struct task_context context;
    struct tasks *tasks;
    struct agent_status *status;
    struct peer_probe *peer_probe;
    struct dial_request call;
    struct timer *next_call;
    uint64_t give_up_at, refused_since;
    unsigned calls;
    int lock; /* on the master host, whose rendezvous socket is the leader's */
};

static void on_message(struct node *n, qt_msg *msg)
{
    struct agent *a = n->owner;
    struct asker asker = asker_of(msg);

    if (msg->body.type == QT_ASK_STATUS)
        agent_status_answer(a->status, asker);
    else if (msg->body.type == QT_FIND_PORT)
        node_answer(n, &asker, (qt_body){QT_COUNT, {.count = meeting_port_find(BODY(msg).count)}});
    else if (msg->body.type == QT_PROBE && msg->node == QT_LEADER && !msg->client)
        peer_probe_start(a->peer_probe, &BODY(msg).probe);
    else
        tasks_take(a->tasks, msg);
}

static void on_suspension(struct node *n)
{
    tasks_follow_suspension(((struct agent *)n->owner)->tasks);
}

static void say_here(struct node *n, unsigned retransmits)
{
    char hostname[256] = "";
    struct buf addresses = {0};
    struct endpoints own;

    gethostname(hostname, sizeof hostname - 1);
    net_own_endpoints(&own, 0, "");
    net_endpoints_format(&own, &addresses);
    node_tell(
        n, QT_LEADER,
        (qt_body){QT_HERE,
                  {.here = {hostname, buf_str(&addresses), (unsigned)getpid(), retransmits}}});
    buf_free(&addresses);
}

static int listen_for_clients(const struct node *n, struct error *err)
{
    struct job place = n->job;

    if (n->id == QT_MASTER)
        snprintf(place.local_host, sizeof place.local_host, RENDEZVOUS_MASTER_AGENT);

    int fd = rendezvous_listen(&place, err);
    if (fd < 0 && err->errnum == EADDRINUSE)
        error_set(err, "another agent or leader of this job runs on that host");
    return fd;
}

/* Under PBS, an agent that the scheduler started leads its session. */
static bool forked_by_client(const struct node *n)
{
    struct job job;

    return n->id == QT_MASTER && job_from_environment(&job) && job.may_lead &&
           getsid(0) != getpid();
}

static int join(struct agent *a, struct conn *parent, const qt_frame *welcome, struct error *err)
{
    static const struct node_role role = {.message = on_message, .suspension = on_suspension};
    struct node *n = &a->node;
    struct buf death_notice = {0};
    struct tcp_facts link = {0};

    if (briefing_apply(FRAME(welcome).briefing, n, err) < 0)
        return -1;

    int listener = listen_for_clients(n, err);
    if (listener < 0)
        return -1;
    if (n->id == QT_MASTER) {
        a->lock = listener;
        listener = -1;
    }
    wire_put_frame(&death_notice, welcome);
    death_notice_write(n->id, &death_notice);
    buf_free(&death_notice);
    task_context_join(&a->context, n);
    n->role = &role;
    n->owner = a;

    bool spawners = forked_by_client(n) && !scheduler_start(n->job.scheduler)->kills_by_session;
    a->tasks = tasks_new(n, &a->context, spawners ? a->lock : -1);
    a->status = agent_status_new(n, a->tasks);
    a->peer_probe = peer_probe_new(n);
    node_start(n, listener);
    net_facts(conn_fd(parent), &link);
    tree_set_parent(n->tree, parent);
    say_here(n, link.lost);
    return 0;
}

static void give_up(struct agent *a, enum cause cause, const char *observed)
{
    announce_problem(STDOUT_FILENO, ANNOUNCED_FAILURE, cause, observed);
    loop_stop(a->node.loop);
}

/* Returns whether there is time for another. */
static bool plan_next_call(struct agent *a)
{
    uint64_t pause = MIN(UINT64_C(25) << MIN(a->calls, 10U), PAUSE_MOST_MS);

    a->call.timeout_ms = CALL_MS;
    if (loop_now(a->node.loop) + pause >= a->give_up_at)
        return false;
    timer_in(a->next_call, pause);
    return true;
}

static bool parent_seems_gone(struct agent *a, const struct dial_result *result)
{
    bool all = (unsigned)__builtin_popcount(result->refused) == a->call.to.count;
    uint64_t now = loop_now(a->node.loop);

    a->refused_since = result->refused ? MIN(a->refused_since, now) : NEVER;
    return result->refused && now - a->refused_since >= (all ? ALL_REFUSED_MS : SOME_REFUSED_MS);
}

static void on_no_link(struct agent *a, const struct dial_result *result)
{
    enum cause cause = result->wrong_key ? CAUSE_AUTH_FAILED : CAUSE_LINK_BLOCKED;
    char *observed =
        xasprintf("the agent runs and reaches none of its parent's addresses: %s", result->failure);

    if (parent_seems_gone(a, result) || !plan_next_call(a))
        give_up(a, cause, observed);
    else if (!(a->calls & (a->calls - 1))) /* the 1st, 2nd, 4th... */
        announce_problem(STDOUT_FILENO, ANNOUNCED_TROUBLE, cause, observed);
    free(observed);
}

static void on_first_answer(void *arg, const struct dial_result *result)
{
    struct agent *a = arg;
    struct error err;

    if (!result->conn) {
        on_no_link(a, result);
        return;
    }
    if (result->answer->type == QT_WELCOME) {
        if (join(a, result->conn, result->answer, &err) == 0)
            return;
        give_up(a, cause_of_errno(err.errnum), err.text);
    } else if (FRAME(result->answer).bye == QT_BYE_MISMATCH) {
        give_up(a, CAUSE_VERSION_MISMATCH, "the agent's parent speaks another protocol");
    } else if (FRAME(result->answer).bye == QT_BYE_TURNED_AWAY) {
        give_up(a, CAUSE_AUTH_FAILED, "the agent's key did not reach its parent by the first hop");
    } else if (FRAME(result->answer).bye != QT_BYE_TRY_HIGHER || !plan_next_call(a)) {
        give_up(a, CAUSE_LINK_LOST, "the agent's parent is ending, or is cut off itself");
    }
    conn_free(result->conn);
}

static void call_parent(void *arg)
{
    struct agent *a = arg;

    a->calls++;
    dial_start(a->node.loop, &a->call, on_first_answer, a);
}

static bool read_arguments(struct agent *a, int argc, char **argv)
{
    uint64_t node;
    uint64_t timeout;

    if (argc != 6 || !text_uint(argv[2], QT_NODES_MAX - 1, &node) || node == QT_LEADER ||
        !fingerprint_parse(&a->call.expected, argv[3]) ||
        !net_endpoints_parse(&a->call.to, argv[4]) || !text_uint(argv[5], UINT32_MAX, &timeout))
        return false;
    a->node.id = a->call.hello.node = (unsigned)node;
    a->give_up_at = loop_now(a->node.loop) + timeout;
    a->call.timeout_ms = MIN(FIRST_CALL_MS, timeout / 2);
    return true;
}

static int serve(struct agent *a, int argc, char **argv)
{
    uint64_t protocol;
    struct error err;

    if (argc > 1 && text_uint(argv[1], UINT32_MAX, &protocol) && protocol != QT_PROTOCOL) {
        announce_problem(STDOUT_FILENO, ANNOUNCED_FAILURE, CAUSE_VERSION_MISMATCH,
                         "another protocol");
        return KEPT_LEFT;
    }
    if (!read_arguments(a, argc, argv)) {
        fputs("qtether-agent is started by qtether, and not by hand; see qtether(1)\n", stderr);
        return EXIT_USAGE;
    }
    a->call.key = key_generate(&err);
    if (!a->call.key) {
        announce_problem(STDOUT_FILENO, ANNOUNCED_FAILURE, CAUSE_UNKNOWN, err.text);
        return KEPT_LEFT;
    }
    announce_key(key_fingerprint(a->call.key));
    task_context_load(&a->context, a->node.id == QT_MASTER);
    if (chdir("/") < 0)
        perror("qtether: enter /");
    a->next_call = timer_new(a->node.loop, call_parent, a);
    call_parent(a);
    loop_run(a->node.loop);
    key_free(a->call.key);
    return a->node.job_over ? KEPT_JOB_OVER : KEPT_LEFT;
}

static void on_death_notice_answer(void *arg, const struct dial_result *result)
{
    struct agent *a = arg;
    bool heard = result->conn && result->answer->type == QT_BYE &&
                 FRAME(result->answer).bye != QT_BYE_TRY_HIGHER &&
                 FRAME(result->answer).bye != QT_BYE_LEAVING;

    conn_free(result->conn);
    if (heard || !plan_next_call(a))
        loop_stop(a->node.loop);
}

static void call_with_death_notice(void *arg)
{
    struct agent *a = arg;

    a->call.to = a->node.ancestors[a->calls++ % a->node.ancestor_count].at;
    a->call.timeout_ms = FIRST_CALL_MS;
    dial_start(a->node.loop, &a->call, on_death_notice_answer, a);
}

static int announce_death(struct agent *a, const char *status)
{
    struct report r;
    struct error err;

    if (death_notice_read(&a->node, &err) < 0)
        return KEPT_LEFT;
    death_notice_describe_death(&a->node, status, &r);

    qt_report died = wire_from_report(&r);
    a->call.key = a->node.key;
    a->call.expected = *key_fingerprint(a->node.key);
    a->call.hello = (qt_hello){.node = a->node.id, .died = &died};
    a->give_up_at = loop_now(a->node.loop) + DEATH_NOTICE_MS;
    a->next_call = timer_new(a->node.loop, call_with_death_notice, a);
    call_with_death_notice(a);
    loop_run(a->node.loop);
    a->call.hello.died = NULL;
    return KEPT_LEFT;
}

int main(int argc, char **argv)
{
    struct agent a = {.lock = -1, .refused_since = NEVER};

    node_prepare_process();
    a.node.loop = loop_new();

    bool died = argc == 3 && !strcmp(argv[1], "--died");
    int status = died ? announce_death(&a, argv[2]) : serve(&a, argc, argv);

    agent_status_free(a.status);
    peer_probe_free(a.peer_probe);
    tasks_free(a.tasks);
    node_free(&a.node);
    task_context_free(&a.context);
    timer_free(a.next_call);
    io_close(&a.lock);
    loop_free(a.node.loop);
    return status;
}
