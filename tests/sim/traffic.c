/* Clients. A flow asks for a host, as a relay does, and then sends it numbered launches and input.
 * The host answers each. A message's bytes follow from its flow and its number. */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/sim.h"

enum {
    FLOWS_MAX = 512,
    LAUNCH_EVERY = 3
};

struct flow {
    LIST_ENTRY(flow) entry;
    struct alarm alarm;
    struct agent *from; /* NULL until it begins */
    unsigned to;
    qt_host_state state; /* of TO, as FROM was told */
    unsigned total, sent, received, answered;
    unsigned size_most, pause_ms;
};

static struct flow flows[FLOWS_MAX];
static unsigned flow_count;
static char noise[2 * QT_DATA_MAX];

static unsigned id_of(const struct flow *f)
{
    return (unsigned)(f - flows) + 1;
}

static qt_data payload(const struct flow *f, unsigned number, bool answer)
{
    unsigned hash = (id_of(f) * 7919 + number * 2 + answer) * 2654435761U >> 8;

    for (unsigned i = 0, x = 1; !noise[sizeof noise - 1] && i < sizeof noise; i++)
        noise[i] = (char)((x = x * 1103515245 + 12345) >> 16 | (i == sizeof noise - 1));
    return (qt_data){hash % (f->size_most + 1), noise + hash / 7 % QT_DATA_MAX};
}

static void send_next(struct flow *f)
{
    qt_data data = payload(f, f->sent, false);
    qt_launch launch = {.argv = {data.qt_data_len, data.qt_data_val}, .cwd = ""};
    qt_body body = f->sent % LAUNCH_EVERY ? (qt_body){QT_INPUT, {.input = data}}
                                          : (qt_body){QT_LAUNCH, {.launch = launch}};

    agent_send(f->from, (qt_msg){f->to, id_of(f), false, f->sent++, body});
}

static bool begin(struct flow *f)
{
    const struct host *h = &world.hosts[one_in(3) ? QT_LEADER : below(world.agents + 1)];

    f->from = h->agent;
    if (f->from)
        LIST_INSERT_HEAD(&f->from->flows, f, entry);
    return f->from;
}

static void on_alarm(void *arg)
{
    struct flow *f = arg;

    if (!f->from && !begin(f)) {
        alarm_in(&f->alarm, between(1, 300));
    } else if (f->from->state != AGENT_JOINED || agent_puts_off(f->from, &f->alarm)) {
        return;
    } else if (f->state == QT_HOST_IDLE || f->state == QT_HOST_FAILED) {
        f->state = QT_HOST_STARTING;
        agent_send(f->from, (qt_msg){.body = {QT_WANT_HOST, {.wanted = f->to}}});
    } else if (f->state == QT_HOST_UP || (f->state == QT_HOST_SILENT && f->sent)) {
        for (unsigned burst = between(1, 8); burst && f->sent < f->total; burst--)
            send_next(f);
        if (f->sent < f->total)
            alarm_in(&f->alarm, below(f->pause_ms));
    }
}

void traffic_begin(unsigned count, uint64_t within_ms, bool heavy)
{
    for (; count && flow_count < FLOWS_MAX; count--) {
        struct flow *f = &flows[flow_count++];

        *f = (struct flow){.to = between(1, world.agents)};
        f->total = between(1, 40);
        f->size_most = heavy && one_in(4) ? QT_DATA_MAX : 300;
        f->pause_ms = one_in(2) ? 5 : (unsigned)within_ms / 4;
        alarm_init(&f->alarm, on_alarm, f);
        alarm_in(&f->alarm, below(one_in(2) ? 1000 : within_ms));
    }
}

static bool is_healthy(unsigned node)
{
    return world.hosts[node].may_lose_at == NEVER;
}

void traffic_news(struct agent *a, const qt_host_news *news)
{
    struct flow *f;

    LIST_FOREACH (f, &a->flows, entry) {
        if (f->to != news->about || f->state == QT_HOST_IDLE)
            continue;
        f->state = news->state;
        if (f->alarm.at == NEVER && (f->state != QT_HOST_FAILED || is_healthy(f->to)))
            alarm_in(&f->alarm, f->state == QT_HOST_FAILED ? 1000 : 0);
    }
    if (news->state == QT_HOST_GONE && news->about != a->node)
        mesh_forget(a->mesh, news->about);
}

static void check_whole(const struct flow *f, const qt_msg *msg, const char *data, unsigned len)
{
    qt_data wanted = payload(f, msg->tag, msg->answer);

    REQUIRE(len == wanted.qt_data_len && (!len || !memcmp(data, wanted.qt_data_val, len)),
            "message %u between nodes %u and %u is damaged", msg->tag, f->from->node, f->to);
    world.totals.bytes += len;
}

static void take_request(struct flow *f, struct agent *a, const qt_msg *msg)
{
    const qt_words *argv = &BODY(msg).launch.argv;
    struct host *h = &world.hosts[a->node];
    qt_output output = {1, payload(f, msg->tag, true)};

    if (msg->body.type == QT_LAUNCH) {
        REQUIRE(msg->tag >= f->received, "a task from node %u starts twice on node %u", msg->node,
                a->node);
        REQUIRE(!h->launcher || h->launcher == a, "two agents run tasks on node %u", a->node);
        h->launcher = a;
        check_whole(f, msg, argv->qt_words_val, argv->qt_words_len);
        world.totals.tasks++;
    } else {
        check_whole(f, msg, BODY(msg).input.qt_data_val, BODY(msg).input.qt_data_len);
    }
    agent_send(a,
               (qt_msg){msg->node, msg->client, true, msg->tag, {QT_OUTPUT, {.output = output}}});
}

void traffic_take(struct agent *a, const qt_msg *msg)
{
    struct flow *f = &flows[msg->client - 1];
    unsigned *count = msg->answer ? &f->answered : &f->received;
    const qt_data *output = &BODY(msg).output.data;

    REQUIRE(a->node == (msg->answer ? f->from->node : f->to) &&
                msg->node == (msg->answer ? f->to : f->from->node),
            "node %u got a message between nodes %u and %u", a->node, f->from->node, f->to);
    if (msg->answer)
        check_whole(f, msg, output->qt_data_val, output->qt_data_len);
    else
        take_request(f, a, msg);
    REQUIRE(msg->tag == *count, "node %u got message %u from node %u in place of %u", a->node,
            msg->tag, msg->node, *count);
    ++*count;
}

static bool is_done(const struct flow *f)
{
    if (!f->from)
        return false;
    if (f->from->state != AGENT_JOINED)
        return true;
    if (f->state != roster_state(world.roster, f->to) || mesh_backlog(f->from->mesh, f->to))
        return false;
    if (f->state != QT_HOST_UP)
        return !is_healthy(f->to);
    return f->answered == f->total && !mesh_backlog(world.hosts[f->to].agent->mesh, f->from->node);
}

bool traffic_is_done(struct buf *why_not)
{
    for (const struct flow *f = flows; f < flows + flow_count; f++) {
        if (is_done(f))
            continue;
        buf_printf(why_not, "node %u, which takes node %u to be in state %d, has %u of %u answers",
                   f->from ? f->from->node : 0, f->to, f->state, f->answered, f->total);
        return false;
    }
    return true;
}

void traffic_free(void)
{
    for (; flow_count; flow_count--)
        alarm_at(&flows[flow_count - 1].alarm, NEVER);
}
