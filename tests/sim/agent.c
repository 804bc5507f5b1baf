/* A node's process around its mesh. It does what tree.c, admission.c and the agent's main() do. */
#include <stdlib.h>

#include "tests/sim/sim.h"

enum {
    CALL_PAUSE_MS = 100,
    FIRST_CALL_MS = 250,
    LAST_WORD_MS = 20000
};

static const struct report some_trouble = {.cause = CAUSE_LINK_LOST};
static const struct end *reading; /* the link whose frame is being handled */

uint64_t agent_now(const struct agent *a)
{
    return world.now - a->stalled_ms;
}

bool agent_puts_off(const struct agent *a, struct alarm *alarm)
{
    if (world.now >= a->stalled_until)
        return false;
    alarm_at(alarm, a->stalled_until);
    return true;
}

void agent_wake(struct agent *a)
{
    if (a->state == AGENT_JOINED)
        alarm_in(&a->run, 0);
}

/* Messages. Those between an agent and the leader are numbered here, the rest in traffic.c. */

void agent_send(struct agent *a, qt_msg msg)
{
    struct buf *stream = mesh_stream(a->mesh, msg.node);

    if (!msg.client)
        msg.tag = a == world.leader ? world.hosts[msg.node].sent_down++ : a->sent_up++;
    REQUIRE(!stream || wire_put_msg(stream, &msg), "a message is too large");
    agent_wake(a);
}

void agent_tell_news(struct agent *a, unsigned about, qt_host_state state, bool with_report)
{
    qt_report report = wire_from_report(&some_trouble);
    qt_host_news news = {about, state, with_report ? &report : NULL, ""};

    agent_send(a, (qt_msg){.node = QT_LEADER, .body = {QT_CHILD_NEWS, {.news = news}}});
}

static void take_message(struct agent *a, const qt_msg *msg)
{
    if (msg->client) {
        traffic_take(a, msg);
        return;
    }

    unsigned *got = a == world.leader && msg->node != QT_LEADER ? &world.hosts[msg->node].got_up
                                                                : &world.hosts[a->node].got_down;
    REQUIRE(msg->tag == *got, "node %u got message %u from node %u in place of %u", a->node,
            msg->tag, msg->node, *got);
    ++*got;
    if (msg->body.type == QT_START_HOST)
        start_order(a, &BODY(msg).start);
    else if (msg->body.type == QT_HOST_NEWS)
        traffic_news(a, &BODY(msg).news);
    else
        leader_take(msg);
}

/* Links. */

static void close_end(struct end *e, enum end_state how)
{
    if (e->agent->up == e)
        e->agent->up = NULL;
    if (e->agent->call == e) {
        e->agent->call = NULL;
        alarm_at(&e->agent->call_alarm, NEVER);
    }
    network_close(e, how);
}

static void say_bye(struct end *e, qt_bye why)
{
    network_send(e, &(qt_frame){QT_BYE, {.bye = why}});
    close_end(e, END_FLUSHING);
}

static void end_process(struct agent *a, bool orderly)
{
    for (struct end *e = LIST_FIRST(&a->ends), *next; e; e = next) {
        next = LIST_NEXT(e, entry);
        if (orderly && e->role >= ROLE_UP)
            say_bye(e, QT_BYE_LEAVING);
        else
            close_end(e, END_RESETTING);
    }
    if (world.hosts[a->node].agent == a)
        world.hosts[a->node].agent = NULL;
    a->state = AGENT_ENDED;
    alarm_at(&a->run, NEVER);
    alarm_at(&a->call_alarm, NEVER);
    mesh_free(a->mesh);
    a->mesh = NULL;
}

static void leave(struct agent *a)
{
    trace("node %u: agent %u exits", a->node, a->serial);
    end_process(a, true);
    start_task_ended(a);
}

static void lose_link(struct end *e, bool peer_left, enum end_state how)
{
    struct agent *a = e->agent;

    trace("node %u: its link to %u %s", a->node, e->peer->agent->node,
          peer_left ? "says goodbye" : "breaks");
    mesh_link_lost(a->mesh, e, peer_left, agent_now(a));
    if (e->role == ROLE_DOWN)
        agent_tell_news(a, e->peer->agent->node, peer_left ? QT_HOST_GONE : QT_HOST_SILENT,
                        !peer_left);
    close_end(e, how);
    agent_wake(a);
}

static void call(struct agent *a, unsigned ancestor)
{
    qt_report died = wire_from_report(&some_trouble);
    qt_hello hello = {QT_PROTOCOL, a->node, a->state == AGENT_DEATH_NOTICE ? &died : NULL};
    struct agent *to = a->starter;

    REQUIRE(!a->call, "node %u makes two calls at once", a->node);
    REQUIRE(ancestor < a->ancestors, "node %u calls an ancestor that it has not got", a->node);
    while (ancestor--)
        to = to->starter;
    a->call = network_connect(a, to);
    network_send(a->call, &(qt_frame){QT_HELLO, {.hello = hello}});
    alarm_in(&a->call_alarm, a->state == AGENT_JOINED ? a->call_ms : world.silence_ms);
}

static void call_failed(struct agent *a, bool hopeless, enum end_state how)
{
    close_end(a->call, how);
    if (a->state == AGENT_JOINED) {
        mesh_dial_failed(a->mesh, agent_now(a));
        agent_wake(a);
    } else if (hopeless || world.now >= a->give_up_at) {
        leave(a);
    } else {
        alarm_in(&a->call_alarm, CALL_PAUSE_MS << MIN(a->calls, 4U));
    }
}

static void on_call_alarm(void *arg)
{
    struct agent *a = arg;

    if (agent_puts_off(a, &a->call_alarm))
        return;
    if (a->call) {
        a->call_ms = MIN(2 * a->call_ms, world.silence_ms);
        call_failed(a, false, END_FLUSHING);
    } else {
        call(a, a->state == AGENT_DEATH_NOTICE ? a->calls % a->ancestors : 0);
        a->calls++;
    }
}

void agent_broken(struct end *e, enum end_state how)
{
    if (e->role == ROLE_STRANGER)
        close_end(e, how);
    else if (e->role == ROLE_CALL)
        call_failed(e->agent, false, how);
    else
        lose_link(e, false, how);
}

/* The mesh's hands. */

/* A node attaches only to older ones, so a segment that never turns back up cannot circle. */
static void on_send(void *arg, void *link, const qt_frame *frame)
{
    const struct agent *a = arg;
    struct end *e = link;

    if (frame->type == QT_SEGMENT && FRAME(frame).segment.from != a->node)
        REQUIRE(reading && reading != e && (reading->role == ROLE_DOWN || e->role == ROLE_DOWN),
                "node %u sends a segment back the way it came", a->node);
    network_send(e, frame);
}

static size_t on_queued(void *arg, void *link)
{
    (void)arg;
    return ((const struct end *)link)->out.len;
}

static void on_drop(void *arg, void *link, enum mesh_drop why)
{
    static const char *const reasons[] = {"silent", "replaced", "no way up"};
    struct agent *a = arg;
    struct end *e = link;

    trace("node %u: drops its link to %u: %s", a->node, e->peer->agent->node, reasons[why]);
    if (why == MESH_NO_WAY_UP) {
        say_bye(e, QT_BYE_TRY_HIGHER);
        return;
    }
    if (e->role == ROLE_DOWN)
        agent_tell_news(a, e->peer->agent->node, QT_HOST_SILENT, true);
    close_end(e, END_RESETTING);
}

static void on_dial(void *arg, unsigned ancestor)
{
    call(arg, ancestor);
}

static void on_deliver(void *arg, unsigned from, struct buf *in)
{
    enum wire_result result;
    qt_msg msg;

    while ((result = wire_take_msg(in, &msg)) == WIRE_OK) {
        msg.node = from;
        take_message(arg, &msg);
        wire_free_msg(&msg);
        world.totals.messages++;
    }
    REQUIRE(result == WIRE_MORE, "the stream from node %u to node %u is corrupt", from,
            ((struct agent *)arg)->node);
}

static void on_reach(void *arg, unsigned node, bool reachable)
{
    if (reachable)
        start_reached(arg, node);
    if (arg == world.leader)
        leader_reach(node, reachable);
}

static void on_cut_off(void *arg)
{
    struct agent *a = arg;

    REQUIRE(world.now >= world.hosts[a->node].may_lose_at, "healthy node %u gives itself up",
            a->node);
    a->leaving = true;
}

/* Joining, and the admission. */

static void on_run(void *arg)
{
    struct agent *a = arg;

    if (agent_puts_off(a, &a->run))
        return;

    uint64_t roster = a == world.leader ? leader_run() : NEVER;
    uint64_t due = mesh_run(a->mesh, agent_now(a));

    due = MIN(due, roster);
    if (a->leaving)
        leave(a);
    else if (a->run.at == NEVER && due != NEVER)
        alarm_at(&a->run, due + a->stalled_ms);
}

static void join(struct agent *a)
{
    static const struct mesh_ops ops = {on_send,    on_queued, on_drop,   on_dial,
                                        on_deliver, on_reach,  on_cut_off};
    struct mesh_config config = {
        .self = a->node,
        .nodes = world.agents + 1,
        .ancestors = a->ancestors,
        .life = a->serial,
        .heartbeat_ms = world.heartbeat_ms,
        .silence_ms = world.silence_ms,
        .timeout_ms = world.timeout_ms,
    };

    a->state = AGENT_JOINED;
    a->joined = true;
    a->mesh = mesh_new(&config, &ops, a);
    world.hosts[a->node].agent = a;
    world.newest = a->node;
    if (a->starter)
        agent_send(a, (qt_msg){.body = {QT_HERE, {.here = {"", "", a->serial}}}});
}

static void take_answer(struct end *e, const qt_frame *frame)
{
    struct agent *a = e->agent;

    if (frame->type == QT_BYE) {
        call_failed(a, FRAME(frame).bye != QT_BYE_TRY_HIGHER, END_FLUSHING);
        return;
    }
    if (a->state == AGENT_NEW && world.hosts[a->node].agent) {
        world.totals.doubled++;
        leave(a);
        return;
    }
    if (a->state == AGENT_NEW)
        join(a);
    else
        world.totals.relinks++;
    trace("node %u: agent %u attaches to %u", a->node, a->serial, e->peer->agent->node);
    a->call = NULL;
    alarm_at(&a->call_alarm, NEVER);
    a->call_ms = FIRST_CALL_MS;
    e->role = ROLE_UP;
    mesh_set_parent(a->mesh, e, agent_now(a));
    a->up = e;
}

static void admit(struct end *e, const qt_hello *hello)
{
    struct agent *a = e->agent;
    const struct agent *caller = e->peer->agent;

    if (!mesh_has_way_up(a->mesh)) {
        say_bye(e, QT_BYE_TRY_HIGHER);
    } else if (hello->died) {
        agent_tell_news(a, hello->node, QT_HOST_GONE, true);
        say_bye(e, QT_BYE_TURNED_AWAY);
    } else if (caller->state == AGENT_NEW && start_is_linked(caller->start)) {
        world.totals.doubled++;
        say_bye(e, QT_BYE_TURNED_AWAY);
    } else {
        e->role = ROLE_DOWN;
        network_send(e, &(qt_frame){.type = QT_WELCOME});
        mesh_add_child(a->mesh, hello->node, e, agent_now(a));
    }
}

static void take_frame(struct end *e, const qt_frame *frame)
{
    if (e->role == ROLE_STRANGER)
        admit(e, &FRAME(frame).hello);
    else if (e->role == ROLE_CALL)
        take_answer(e, frame);
    else if (frame->type == QT_BYE)
        lose_link(e, true, END_FLUSHING);
    else
        REQUIRE(mesh_input(e->agent->mesh, e, frame, agent_now(e->agent)),
                "node %u refuses a frame of type %d from node %u", e->agent->node, frame->type,
                e->peer->agent->node);
}

void agent_input(struct end *e)
{
    enum wire_result result = WIRE_MORE;
    qt_frame frame;

    reading = e;
    while (e->state == END_OPEN && (result = wire_take_frame(&e->in, &frame)) == WIRE_OK) {
        take_frame(e, &frame);
        wire_free_frame(&frame);
    }
    reading = NULL;
    REQUIRE(result != WIRE_BAD, "node %u got a frame that does not decode", e->agent->node);
    agent_wake(e->agent);
}

/* Birth and death. */

struct agent *agent_new(unsigned node, struct agent *starter)
{
    struct agent *a = xcalloc(1, sizeof *a);

    a->node = node;
    a->serial = ++world.serials;
    a->starter = starter;
    a->ancestors = starter ? starter->ancestors + 1 : 0;
    a->give_up_at = world.now + world.launch_timeout_ms;
    alarm_init(&a->run, on_run, a);
    alarm_init(&a->call_alarm, on_call_alarm, a);
    SLIST_INSERT_HEAD(&world.all, a, entry);
    if (starter)
        alarm_in(&a->call_alarm, 0);
    else
        join(a);
    return a;
}

void agent_crash(struct agent *a, bool keeper_lives)
{
    end_process(a, false);
    a->stalled_until = 0;
    if (keeper_lives) {
        a->state = AGENT_DEATH_NOTICE;
        a->calls = 0;
        a->give_up_at = world.now + LAST_WORD_MS;
        alarm_in(&a->call_alarm, between(1, 1500));
    } else if (one_in(2)) {
        start_task_ended(a);
    }
}

void agent_free(struct agent *a)
{
    alarm_at(&a->run, NEVER);
    alarm_at(&a->call_alarm, NEVER);
    starts_free(a);
    mesh_free(a->mesh);
    free(a);
}
