/* TCP as its users see it. Each direction carries one chunk of bytes at a time, which takes the
 * connection's delay: that limits bandwidth, and splits frames anywhere. */
#include <stdlib.h>

#include "tests/sim/sim.h"

enum {
    RETRANSMIT_MS = 200,
    LOSSES_MOST = 6,
    BUSY_BYTES = 4096,
    QUEUE_MAX = 33 * 1024 * 1024
};

struct connection {
    struct end ends[2]; /* the caller's first */
    LIST_ENTRY(connection) entry;
    bool established;
};

static LIST_HEAD(, connection) connections;

static struct connection *connection_of(struct end *e)
{
    return (struct connection *)(e->caller ? e : e->peer);
}

static void connection_free(struct connection *c)
{
    for (struct end *e = c->ends; e < c->ends + 2; e++) {
        alarm_at(&e->arrival, NEVER);
        buf_free(&e->in);
        buf_free(&e->out);
    }
    LIST_REMOVE(c, entry);
    free(c);
}

void network_free(void)
{
    for (struct connection *c = LIST_FIRST(&connections), *next; c; c = next) {
        next = LIST_NEXT(c, entry);
        connection_free(c);
    }
}

static bool path_is_open(const struct end *e)
{
    const struct host *from = &world.hosts[e->agent->node];
    const struct host *to = &world.hosts[e->peer->agent->node];

    return !from->cuts_out && !to->cuts_in && !(to->deaf && to->deaf_to == e->agent->node);
}

static void finish(struct end *e)
{
    e->state = END_CLOSED;
    if (e->peer->state == END_CLOSED)
        connection_free(connection_of(e));
}

static void transmit(struct end *e)
{
    if (e->arrival.at != NEVER)
        return;
    if (!e->out.len && e->state == END_FLUSHING)
        e->state = END_RESETTING;
    e->flying = MIN(e->out.len, e->chunk);
    if (e->flying || e->state != END_OPEN)
        alarm_in(&e->arrival, e->delay_ms);
}

static void lose_packet(struct end *e)
{
    if (e->state == END_RESETTING || (e->state == END_FLUSHING && e->losses == LOSSES_MOST)) {
        finish(e);
        return;
    }
    alarm_in(&e->arrival, RETRANSMIT_MS << e->losses);
    e->losses = MIN(e->losses + 1, LOSSES_MOST);
}

static void answer_with_reset(struct end *e)
{
    if (e->state != END_OPEN) {
        finish(e);
        return;
    }
    if (e->peer->state == END_CLOSED) {
        e->peer->state = END_RESETTING;
        transmit(e->peer);
    }
    lose_packet(e);
}

static void deliver(struct end *e)
{
    bool was_busy = e->out.len > BUSY_BYTES;

    connection_of(e)->established = true;
    e->losses = 0;
    buf_add(&e->peer->in, e->out.data, e->flying);
    buf_drop(&e->out, e->flying);
    transmit(e);
    if (was_busy && e->out.len <= BUSY_BYTES)
        agent_wake(e->agent);
    agent_input(e->peer);
}

static bool is_hit_by_reset(const struct end *e)
{
    return (world.hosts[e->agent->node].flaky || world.hosts[e->peer->agent->node].flaky) &&
           one_in(10);
}

static void on_arrival(void *arg)
{
    struct end *e = arg;
    struct end *peer = e->peer;

    if (e->state == END_VANISHING) {
        finish(e);
    } else if (!path_is_open(e) || (!connection_of(e)->established && !path_is_open(peer))) {
        lose_packet(e);
    } else if (peer->state != END_OPEN) {
        answer_with_reset(e);
    } else if (agent_puts_off(peer->agent, &e->arrival)) {
        return;
    } else if (e->state == END_RESETTING) {
        agent_broken(peer, END_VANISHING);
        finish(e);
    } else if (is_hit_by_reset(e)) {
        lose_packet(e);
        agent_broken(peer, one_in(2) ? END_VANISHING : END_RESETTING);
    } else {
        deliver(e);
    }
}

static void end_init(struct end *e, struct end *peer, struct agent *a)
{
    e->peer = peer;
    e->agent = a;
    e->delay_ms = one_in(8) ? between(5, world.heartbeat_ms / 8 + 5) : between(1, 4);
    /* The slowest still carries a whole segment well within link.silence. */
    e->chunk = e->delay_ms * (one_in(4) ? between(500, 2000) : between(10000, 100000));
    alarm_init(&e->arrival, on_arrival, e);
    if (a->state == AGENT_JOINED || e->caller)
        LIST_INSERT_HEAD(&a->ends, e, entry);
    else
        e->state = END_CLOSED;
}

struct end *network_connect(struct agent *from, struct agent *to)
{
    struct connection *c = xcalloc(1, sizeof *c);

    LIST_INSERT_HEAD(&connections, c, entry);
    c->ends[0].caller = true;
    c->ends[0].role = ROLE_CALL;
    end_init(&c->ends[0], &c->ends[1], from);
    end_init(&c->ends[1], &c->ends[0], to);
    return &c->ends[0];
}

void network_send(struct end *e, const qt_frame *frame)
{
    REQUIRE(e->state == END_OPEN, "node %u sends on a link that it has let go of", e->agent->node);
    REQUIRE(wire_put_frame(&e->out, frame), "node %u made a frame that is too large",
            e->agent->node);
    REQUIRE(e->out.len < QUEUE_MAX, "node %u has queued %zu bytes on a link", e->agent->node,
            e->out.len);
    transmit(e);
}

void network_close(struct end *e, enum end_state how)
{
    LIST_REMOVE(e, entry);
    e->state = how;
    if (how != END_FLUSHING)
        alarm_at(&e->arrival, NEVER);
    transmit(e);
}
