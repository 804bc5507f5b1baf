#include "node/leader/leader.h"

#include <signal.h>
#include <stdlib.h>

#include "lib/job/device_list.h"
#include "lib/job/hostrange.h"
#include "node/common/memory_watch.h"
#include "node/leader/followers.h"
#include "node/leader/guests.h"
#include "node/leader/job_hold.h"
#include "node/leader/job_recorder.h"
#include "node/leader/master_start.h"
#include "node/leader/prelink.h"
#include "node/leader/resolve.h"
#include "node/leader/script_watch.h"
#include "node/leader/second_probe.h"
#include "node/leader/status_collector.h"
#include "node/leader/step_table.h"

enum {
    /* Local hosts share one machine. Many more would keep their parents from answering in time. */
    LOCAL_STARTS_MOST = 64
};

const char *leader_host_name(const struct leader *l, unsigned node)
{
    return allocation_name(l->grant.allocation, MAX(node, QT_MASTER) - 1);
}

bool leader_has_one_slot(const struct leader *l, unsigned node)
{
    return (node == QT_MASTER ? l->grant.script_has_one_slot : l->grant.agent_has_one_slot) &&
           allocation_slots(l->grant.allocation, node - 1) > 1;
}

void leader_describe_step(const struct leader *l, const struct step_record *step, json_t *object)
{
    const char **names = xcalloc(step->host_count + 1, sizeof *names);
    struct buf hosts = {0};

    for (unsigned i = 0; i < step->host_count; i++)
        names[i] = leader_host_name(l, step->hosts[i].node);
    hostrange_compress(names, step->host_count, &hosts);
    json_put_text(object, "command", step->command);
    json_put_count(object, "ranks", step->ranks);
    json_put_text(object, "hosts", buf_str(&hosts));
    buf_free(&hosts);
    free(names);
}

/* The scheduler may stop agents too. */
uint64_t leader_now(const struct leader *l)
{
    return (l->node.suspended ? l->suspended_at : loop_now(l->node.loop)) - l->suspended_ms;
}

void leader_want(struct leader *l, unsigned node, unsigned watcher)
{
    roster_want(l->roster, node, watcher, leader_now(l));
    timer_soon(l->roster_timer);
}

/* What the roster asks for. */

static const char *roster_name(void *arg, unsigned node)
{
    return leader_host_name(arg, node);
}

static void roster_start(void *arg, unsigned parent, unsigned node, unsigned timeout_ms)
{
    struct leader *l = arg;
    qt_start_host order = {node, (char *)leader_host_name(l, node), timeout_ms,
                           l->grant.places ? l->grant.places[node - 1] : NO_PLACE};

    node_tell(&l->node, parent, (qt_body){QT_START_HOST, {.start = order}});
}

static void roster_tell(void *arg, unsigned watcher, unsigned node, qt_host_state state,
                        const struct report *r)
{
    struct leader *l = arg;
    qt_host_state listener = roster_state(l->roster, watcher);
    qt_report wire = r ? wire_from_report(r) : (qt_report){0};
    qt_host_news news = {node, state, r ? &wire : NULL, (char *)leader_host_name(l, node)};

    if (listener == QT_HOST_UP || listener == QT_HOST_SILENT)
        node_tell(&l->node, watcher, (qt_body){QT_HOST_NEWS, {.news = news}});
}

static void tell_suspension(struct leader *l, unsigned node)
{
    node_tell(&l->node, node, (qt_body){QT_SUSPEND, {.suspend = l->node.suspended}});
}

/* CLIENT 0 stands for all of that node's. */
static void forget_client(struct leader *l, unsigned node, unsigned client)
{
    followers_forget(l->followers, node, client);
    job_hold_forget(l->hold, node, client);
    step_table_client_gone(l->steps, node, client, leader_now(l));
    if (prelink_forget(l->ahead, node, client) && l->node.script_is_over)
        node_end(&l->node, true);
}

static void roster_happened(void *arg, enum roster_event event, unsigned node,
                            const struct report *r)
{
    struct leader *l = arg;

    if (event == ROSTER_LINK_DOWN && l->node.suspended)
        return;
    if (node != QT_MASTER || !l->node.script_is_over) /* that agent may be killed with the script */
        job_recorder_host(l->recorder, event, node, r);
    if (event == ROSTER_UP && l->node.suspended)
        tell_suspension(l, node);
    step_table_note_host(l->steps, node,
                         event == ROSTER_RETRY ? QT_HOST_FAILED : roster_state(l->roster, node),
                         leader_now(l));
    if (event == ROSTER_LOST || event == ROSTER_LEFT) {
        tree_forget(l->node.tree, node);
        forget_client(l, node, 0);
    }
    prelink_happened(l->ahead, event, node, r);
}

static void run_roster(void *arg)
{
    struct leader *l = arg;
    uint64_t due = l->node.ending ? NEVER : roster_run(l->roster, leader_now(l));

    timer_at(l->roster_timer, due == NEVER || l->node.suspended ? NEVER : due + l->suspended_ms);
}

/* The job script. */

static void on_script_found(void *arg, pid_t pid)
{
    struct leader *l = arg;

    if (!job_is_local(&l->node.job))
        memory_watch_follow(l->memory_watch, pid);
}

static void on_script_stopped(void *arg, bool stopped)
{
    struct leader *l = arg;

    if (stopped)
        l->suspended_at = loop_now(l->node.loop);
    else
        l->suspended_ms += loop_now(l->node.loop) - l->suspended_at;
    node_suspend(&l->node, stopped);
    timer_soon(l->roster_timer);
    eventlog_step(l->log, stopped ? "suspended" : "continued", NULL, NULL);
    for (unsigned node = QT_MASTER; node <= l->node.hosts; node++) {
        qt_host_state state = roster_state(l->roster, node);

        if (state == QT_HOST_UP || state == QT_HOST_SILENT)
            tell_suspension(l, node);
    }
}

static void on_script_ended(void *arg)
{
    struct leader *l = arg;

    l->node.script_is_over = true;
    if (l->node.suspended && prelink_is_followed(l->ahead)) /* which has stopped every deadline */
        on_script_stopped(l, false);
    if (!prelink_is_followed(l->ahead))
        node_end(&l->node, true);
}

/* Messages. */

static void answer_hosts(struct leader *l, struct asker asker)
{
    qt_host *list = xcalloc(l->node.hosts, sizeof *list);
    struct buf store = {0};
    bool one_slot = false;

    for (unsigned i = 0; i < l->node.hosts; i++) {
        one_slot |= leader_has_one_slot(l, i + 1);
        list[i] =
            (qt_host){(char *)leader_host_name(l, i + 1), allocation_slots(l->grant.allocation, i),
                      roster_state(l->roster, i + 1), roster_parent(l->roster, i + 1),
                      allocation_cpus(l->grant.allocation, i)};
    }

    qt_hosts hosts = {node_describe_job(&l->node, &store),
                      l->grant.rule,
                      {l->node.hosts, list},
                      one_slot,
                      wire_words(&l->devices)};
    node_answer(&l->node, &asker, (qt_body){QT_HOSTS, {.hosts = hosts}});
    buf_free(&store);
    free(list);
}

static void on_step_left(void *arg, const struct step_record *step)
{
    struct leader *l = arg;

    followers_step_ended(l->followers, step->id, EXIT_SIGNAL_BASE + SIGKILL);
    job_recorder_step_left(l->recorder, step);
}

static void grant_slots(void *arg, const struct asker *to, const struct step_record *step,
                        const qt_slots *slots)
{
    struct leader *l = arg;

    node_answer(&l->node, to, (qt_body){QT_SLOTS, {.slots = *slots}});
    job_recorder_step_started(l->recorder, step);
    followers_step_started(l->followers, step);
}

static void answer_step_end(struct leader *l, struct asker asker, unsigned id)
{
    const struct step_record *step = step_table_find(l->steps, id);

    node_answer(&l->node, &asker,
                (qt_body){QT_EVENT, {.json = step && step->end ? step->end : ""}});
}

static void refuse_step(void *arg, const struct asker *to, bool waits_for_itself)
{
    struct node *n = &((struct leader *)arg)->node;
    struct report r;

    report_init(&r, CAUSE_LIMIT_REACHED, n->host, "%s",
                waits_for_itself
                    ? "the step was started inside a rank, and needs slots or GPUs "
                      "that ranks hold which cannot end before it; --overlap would share them"
                    : "the step does not fit on the hosts that the job has left");
    REPORT_SET(r.check, "qtether status %s", n->job.id);
    node_answer_report(n, to, QT_FAILED, &r);
}

static void learn_devices(struct leader *l, const qt_words *words)
{
    struct strv lists = {0};

    strv_unpack(&lists, words->qt_words_val, words->qt_words_len);
    if (!l->devices.len && lists.count == l->node.hosts) {
        strv_pack(lists.v, &l->devices);
        for (unsigned host = 0; host < lists.count; host++)
            step_table_add_devices(l->steps, host, device_list_count(lists.v[host]));
    }
    strv_free(&lists);
}

static struct resources *granted_resources(const struct allocation *a)
{
    struct resources *r = resources_create(allocation_hosts(a));

    for (unsigned host = 0; host < allocation_hosts(a); host++) {
        resources_add(r, RESOURCE_SLOTS, host, allocation_cpus(a, host));
        if (allocation_cpus(a, host) > allocation_slots(a, host))
            resources_add(r, RESOURCE_PLACES, host, allocation_slots(a, host));
    }
    return r;
}

static void take_from_client(struct leader *l, const qt_msg *msg)
{
    if (msg->body.type == QT_RESOLVE)
        resolver_answer(l->resolver, asker_of(msg), BODY(msg).name);
    else if (msg->body.type == QT_ASK_HOSTS)
        answer_hosts(l, asker_of(msg));
    else if (msg->body.type == QT_ASK_STATUS)
        status_collector_ask(l->status_collector, asker_of(msg));
    else if (msg->body.type == QT_LINK_AHEAD)
        prelink_begin(l->ahead, asker_of(msg));
    else if (msg->body.type == QT_TAKE_SLOTS)
        step_table_ask(l->steps, asker_of(msg), &BODY(msg).take, leader_now(l));
    else if (msg->body.type == QT_GIVE_SLOTS)
        step_table_give_back(l->steps, asker_of(msg), leader_now(l));
    else if (msg->body.type == QT_ASK_STEP_END)
        answer_step_end(l, asker_of(msg), BODY(msg).step);
    else if (msg->body.type == QT_STEP_WAITS)
        step_table_note_wait(l->steps, asker_of(msg), BODY(msg).waits_for);
    else if (msg->body.type == QT_EVENT || msg->body.type == QT_AWAIT_LOG)
        job_recorder_take(l->recorder, msg);
    else if (msg->body.type == QT_CLIENT_GONE)
        forget_client(l, msg->node, msg->client);
    else if (msg->body.type == QT_SET_DEVICES)
        learn_devices(l, &BODY(msg).words);
    else if (msg->body.type == QT_FOLLOW_STEP)
        followers_add(l->followers, asker_of(msg), BODY(msg).step);
    else if (msg->body.type == QT_HOLD_JOB || msg->body.type == QT_CLAIM_JOB ||
             msg->body.type == QT_RELEASE_JOB)
        job_hold_take(l->hold, msg);
    else if (msg->body.type == QT_END_JOB)
        node_end(&l->node, true);
}

static void take_from_node(struct leader *l, const qt_msg *msg)
{
    const qt_host_news *news = &BODY(msg).news;
    struct report r;

    if (msg->body.type == QT_WANT_HOST) {
        leader_want(l, BODY(msg).wanted, msg->node);
    } else if (msg->body.type == QT_STATUS) {
        status_collector_take(l->status_collector, msg);
    } else if (msg->body.type == QT_HERE) {
        resolver_learn(l->resolver, msg->node, &BODY(msg).here);
        job_recorder_here(l->recorder, msg->node, &BODY(msg).here);
    } else if (msg->body.type == QT_EVENT) {
        job_recorder_take(l->recorder, msg);
    } else if (msg->body.type == QT_TASK_TROUBLE) {
        wire_to_report(&BODY(msg).report, &r);
        eventlog_trouble(l->log, "task-failed", &r);
    } else if (msg->body.type == QT_PROBED) {
        second_probe_learn(l->second_probe, news);
    } else if (msg->body.type == QT_CHILD_NEWS) {
        if (news->report) {
            wire_to_report(news->report, &r);
            second_probe_sharpen(l->second_probe, msg->node, news->about, &r);
        }
        roster_news(l->roster, msg->node, news->about, news->state, news->report ? &r : NULL,
                    leader_now(l));
        timer_soon(l->roster_timer);
    }
}

/* The node's role. */

static void on_message(struct node *n, qt_msg *msg)
{
    if (msg->client)
        take_from_client(n->owner, msg);
    else
        take_from_node(n->owner, msg);
}

static void on_reach(struct node *n, unsigned node, bool reachable)
{
    struct leader *l = n->owner;

    roster_reach(l->roster, node, reachable, leader_now(l));
    if (node != QT_LEADER && node <= n->hosts)
        step_table_note_host(l->steps, node, roster_state(l->roster, node), leader_now(l));
    timer_soon(l->roster_timer);
}

/* An agent that a client must fork is started whatever this one is after: later, only a task on
 * another host may be there to ask for it. */
static void on_client_in_job(struct node *n, pid_t pid)
{
    struct leader *l = n->owner;

    script_hint(l->script, pid);
    if (master_start_is_needed(l) && roster_state(l->roster, QT_MASTER) == QT_HOST_IDLE)
        leader_want(l, QT_MASTER, QT_LEADER);
}

static void on_ending(struct node *n)
{
    struct leader *l = n->owner;

    job_recorder_end(l->recorder, l->node.script_is_over);
}

void leader_start(struct leader *l, int listener, pid_t script)
{
    static const struct node_role role = {
        .message = on_message,
        .reach = on_reach,
        .client_in_job = on_client_in_job,
        .keeper_output = master_start_take_output,
        .starter_for = master_start_starter_for,
        .ending = on_ending,
    };
    static const struct roster_ops roster_ops = {roster_name, roster_start, roster_tell,
                                                 roster_happened};
    static const struct script_ops script_ops = {on_script_found, on_script_stopped,
                                                 on_script_ended};
    static const struct step_table_ops step_ops = {grant_slots, refuse_step, on_step_left};
    struct node *n = &l->node;

    n->role = &role;
    n->owner = l;
    n->hosts = allocation_hosts(l->grant.allocation);
    snprintf(n->host, sizeof n->host, "%s", leader_host_name(l, QT_LEADER));
    node_start(n, listener);

    unsigned fanout = l->grant.only_master_starts ? MAX(n->hosts, 2) : n->settings.link_fanout;
    struct roster_config config = {n->hosts,
                                   fanout,
                                   n->settings.launch_timeout,
                                   n->settings.link_timeout,
                                   n->settings.link_silence,
                                   job_is_local(&n->job) ? LOCAL_STARTS_MOST : 0};
    l->roster = roster_new(&config, &roster_ops, l);
    l->roster_timer = timer_new(n->loop, run_roster, l);
    l->resolver = resolver_new(l);
    l->ahead = prelink_new(l);
    l->status_collector = status_collector_new(l);
    l->steps = step_table_create(granted_resources(l->grant.allocation), &step_ops, l);
    l->followers = followers_new(l);
    l->guests = guests_new(n);
    l->hold = job_hold_new(n);
    l->memory_watch = memory_watch_new(n);
    l->second_probe = second_probe_new(l);
    l->script = script_watch(n->loop, scheduler_start(n->job.scheduler), script, &script_ops, l);
    l->recorder = job_recorder_new(l);
}

void leader_free(struct leader *l)
{
    job_recorder_close(l->recorder);
    status_collector_free(l->status_collector);
    memory_watch_free(l->memory_watch);
    script_free(l->script);
    job_hold_free(l->hold);
    guests_free(l->guests);
    followers_free(l->followers);
    buf_free(&l->devices);
    step_table_destroy(l->steps);
    prelink_free(l->ahead);
    second_probe_free(l->second_probe);
    resolver_free(l->resolver);
    timer_free(l->roster_timer);
    roster_free(l->roster);
    allocation_destroy(l->grant.allocation);
    free(l->grant.places);
    node_free(&l->node);
}
