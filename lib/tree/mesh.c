#include "lib/tree/mesh.h"

#include <sys/queue.h>

#include "lib/tree/nodeset.h"
#include "lib/tree/peers.h"
#include "lib/tree/redial.h"
#include "lib/util/clock.h"

enum {
    OWN_QUEUE_MAX = 512 * 1024,           /* above this, our channels send one segment at a time */
    FORWARD_QUEUE_MAX = 32 * 1024 * 1024, /* above this they wait, and others' are dropped */
    BEAT_FIRST_MS = 50,
    TRIM_AFTER_MS = 2000,
};

struct hop {
    LIST_ENTRY(hop) entry;
    void *link;
    unsigned node;         /* a child's */
    struct nodeset *below; /* NULL for the parent */
    uint64_t heard_at, sent_at, busy_at;
};

struct route_claim {
    struct hop *last; /* of the children that can reach a node, the last to say so */
    unsigned count;
};

struct mesh {
    struct mesh_config config;
    const struct mesh_ops *ops;
    void *arg;
    LIST_HEAD(, hop) hops;
    uint64_t hops_due; /* no beat or silence is due before this */
    struct hop *parent;
    struct route_claim *claims; /* by node; NULL until we have a child */
    struct redial redial;
    bool accepted; /* by the leader, as this host's agent */
    bool cut_off;
    struct peers peers;
    struct buf to_self, from_self;
    uint64_t trim_at;
    struct hashmap by_link;
};

struct mesh *mesh_new(const struct mesh_config *config, const struct mesh_ops *ops, void *arg)
{
    struct mesh *m = xcalloc(1, sizeof *m);

    *m = (struct mesh){.config = *config, .ops = ops, .arg = arg, .trim_at = NEVER};
    m->config.silence_ms = MAX(config->silence_ms, 3 * config->heartbeat_ms);
    m->accepted = config->self == QT_LEADER;
    peers_init(&m->peers);
    redial_init(&m->redial, config->ancestors);
    return m;
}

void mesh_free(struct mesh *m)
{
    if (!m)
        return;
    for (struct hop *h = LIST_FIRST(&m->hops), *next; h; h = next) {
        next = LIST_NEXT(h, entry);
        free(h->below);
        free(h);
    }
    hashmap_free(&m->by_link);
    peers_free(&m->peers);
    free(m->claims);
    buf_free(&m->to_self);
    buf_free(&m->from_self);
    free(m);
}

/* Channels. */

struct buf *mesh_stream(struct mesh *m, unsigned node)
{
    if (node == m->config.self)
        return &m->to_self;

    struct peer *p = node < m->config.nodes ? peers_activate(&m->peers, node) : NULL;
    return p && !p->forgotten ? &p->channel.out : NULL;
}

void mesh_forget(struct mesh *m, unsigned node)
{
    if (node < m->config.nodes)
        peers_activate(&m->peers, node)->forgotten = true; /* deliver() may be using its buffer */
}

size_t mesh_backlog(const struct mesh *m, unsigned node)
{
    const struct peer *p = peers_find(&m->peers, node);

    return p ? p->channel.out.len : 0;
}

/* Routes. */

static struct hop *route_down(const struct mesh *m, unsigned node)
{
    return m->claims ? m->claims[node].last : NULL;
}

/* Two children claim a node only while a link on its former path has yet to time out. */
static struct hop *other_claimant(const struct mesh *m, unsigned node)
{
    struct hop *h;

    LIST_FOREACH (h, &m->hops, entry)
        if (h->below && nodeset_has(h->below, node))
            return h;
    return NULL;
}

static struct hop *route(const struct mesh *m, unsigned node)
{
    struct hop *down = route_down(m, node);

    return down ? down : m->parent;
}

/* A reset may reach only one end, and the other learns of it when it next sends. So beats come
 * quickly after traffic, when a break is likely and someone is likely to wait, and then slow. */
static uint64_t beat_interval(const struct mesh *m, const struct hop *h)
{
    uint64_t idle = h->sent_at > h->busy_at ? h->sent_at - h->busy_at : 0;

    return MIN(MAX(idle, BEAT_FIRST_MS), m->config.heartbeat_ms);
}

static void mark_busy(struct mesh *m, struct hop *h, uint64_t now)
{
    h->busy_at = now;
    m->hops_due = MIN(m->hops_due, h->sent_at + beat_interval(m, h));
}

static void send_frame(struct mesh *m, struct hop *h, const qt_frame *frame, uint64_t now)
{
    h->sent_at = now;
    if (frame->type != QT_PING)
        mark_busy(m, h, now);
    m->ops->send(m->arg, h->link, frame);
}

/* Sends the nodes in LIST, an array of u_int, and frees it. */
static void tell_parent(struct mesh *m, struct buf *list, bool gained, uint64_t now)
{
    qt_frame frame = {.type = QT_ROUTES};
    qt_routes *routes = &FRAME(&frame).routes;

    *(gained ? &routes->gained.gained_len : &routes->lost.lost_len) = list->len / sizeof(u_int);
    routes->gained.gained_val = routes->lost.lost_val = (void *)list->data;
    if (m->parent && list->len)
        send_frame(m, m->parent, &frame, now);
    buf_free(list);
}

static void gain(struct mesh *m, struct hop *h, u_int node, struct buf *news)
{
    bool known = route_down(m, node);

    m->claims[node].count += !nodeset_has(h->below, node);
    m->claims[node].last = h;
    nodeset_add(h->below, node);
    peers_replay(&m->peers, node);
    if (!known) {
        buf_add(news, &node, sizeof node);
        m->ops->reach(m->arg, node, true);
    }
}

static void lose(struct mesh *m, struct hop *h, u_int node, struct buf *news)
{
    if (!nodeset_has(h->below, node))
        return;
    nodeset_remove(h->below, node);
    m->claims[node].count--;
    if (m->claims[node].last == h)
        m->claims[node].last = m->claims[node].count ? other_claimant(m, node) : NULL;
    if (!route_down(m, node)) {
        buf_add(news, &node, sizeof node);
        m->ops->reach(m->arg, node, false);
    } else {
        peers_replay(&m->peers, node);
    }
}

static bool may_be_below(const struct mesh *m, const u_int *nodes, u_int count)
{
    for (u_int i = 0; i < count; i++)
        if (nodes[i] >= m->config.nodes || nodes[i] == QT_LEADER || nodes[i] == m->config.self)
            return false;
    return true;
}

static bool take_routes(struct mesh *m, struct hop *h, const qt_routes *routes, uint64_t now)
{
    struct buf news = {0};

    if (!h->below || !may_be_below(m, routes->gained.gained_val, routes->gained.gained_len) ||
        !may_be_below(m, routes->lost.lost_val, routes->lost.lost_len))
        return false;
    for (u_int i = 0; i < routes->lost.lost_len; i++)
        lose(m, h, routes->lost.lost_val[i], &news);
    tell_parent(m, &news, false, now);
    for (u_int i = 0; i < routes->gained.gained_len; i++)
        gain(m, h, routes->gained.gained_val[i], &news);
    tell_parent(m, &news, true, now);
    return true;
}

/* Links. */

static struct hop *find_hop(const struct mesh *m, const void *link)
{
    return hashmap_get(&m->by_link, HASH_KEY((uintptr_t)link));
}

static struct hop *add_hop(struct mesh *m, void *link, uint64_t now)
{
    struct hop *h = xcalloc(1, sizeof *h);

    *h = (struct hop){.link = link, .heard_at = now, .sent_at = now};
    LIST_INSERT_HEAD(&m->hops, h, entry);
    hashmap_put(&m->by_link, HASH_KEY((uintptr_t)link), h);
    mark_busy(m, h, now);
    return h;
}

static void remove_hop(struct mesh *m, struct hop *h, bool go_higher, uint64_t now)
{
    struct buf news = {0};

    if (h->below) {
        NODESET_FOREACH (node, h->below)
            lose(m, h, node, &news);
        tell_parent(m, &news, false, now);
    } else {
        m->parent = NULL;
        redial_lost(&m->redial, go_higher, now);
    }
    LIST_REMOVE(h, entry);
    hashmap_remove(&m->by_link, HASH_KEY((uintptr_t)h->link));
    free(h->below);
    free(h);
}

static void drop_hop(struct mesh *m, struct hop *h, enum mesh_drop why, uint64_t now)
{
    void *link = h->link;

    remove_hop(m, h, true, now);
    m->ops->drop(m->arg, link, why);
}

/* Whatever crossed the mended link has one end at or below this node. */
static void replay_subtree(struct mesh *m, uint64_t now)
{
    struct hop *h;

    peers_replay_from(&m->peers, QT_LEADER);
    LIST_FOREACH (h, &m->hops, entry)
        if (h->below)
            send_frame(m, h, &(qt_frame){.type = QT_REPLAY}, now);
}

void mesh_set_parent(struct mesh *m, void *link, uint64_t now)
{
    struct buf all = {0};
    struct hop *h;

    if (m->parent)
        drop_hop(m, m->parent, MESH_REPLACED, now);
    m->parent = add_hop(m, link, now);
    redial_linked(&m->redial, now);
    buf_add(&all, &m->config.self, sizeof(u_int));
    LIST_FOREACH (h, &m->hops, entry)
        if (h->below)
            NODESET_FOREACH (node, h->below)
                if (route_down(m, node) == h)
                    buf_add(&all, &node, sizeof node);
    tell_parent(m, &all, true, now);
    replay_subtree(m, now);
}

void mesh_add_child(struct mesh *m, unsigned node, void *link, uint64_t now)
{
    struct hop *h;

    LIST_FOREACH (h, &m->hops, entry)
        if (h->below && h->node == node)
            break;
    if (h)
        drop_hop(m, h, MESH_REPLACED, now);
    h = add_hop(m, link, now);
    if (!m->claims)
        m->claims = xcalloc(m->config.nodes, sizeof *m->claims);
    h->node = node;
    h->below = nodeset_new(m->config.nodes);
}

void mesh_dial_failed(struct mesh *m, uint64_t now)
{
    redial_failed(&m->redial, now);
}

void mesh_link_lost(struct mesh *m, void *link, bool peer_left, uint64_t now)
{
    struct hop *h = find_hop(m, link);

    if (h)
        remove_hop(m, h, peer_left, now);
}

bool mesh_has_way_up(const struct mesh *m)
{
    return m->parent || m->config.self == QT_LEADER;
}

/* Input. */

static void cut_off(struct mesh *m)
{
    if (!m->cut_off) {
        m->cut_off = true;
        m->ops->cut_off(m->arg);
    }
}

static void forward(struct mesh *m, const struct hop *from, const qt_frame *frame, uint64_t now)
{
    struct hop *to = route(m, FRAME(frame).segment.to);

    if (to && to != from && m->ops->queued(m->arg, to->link) < FORWARD_QUEUE_MAX)
        send_frame(m, to, frame, now);
}

static void send_reset(struct mesh *m, unsigned node, unsigned life, uint64_t now)
{
    qt_segment reset = {.from = QT_LEADER, .to = node, .life = life, .flags = QT_SEGMENT_RESET};

    forward(m, NULL, &(qt_frame){QT_SEGMENT, {.segment = reset}}, now);
}

/* These two return whether the segment belongs to the channel. */

static bool heed_leader(struct mesh *m, const qt_segment *segment)
{
    bool ours = segment->life == m->config.life;

    if (segment->flags & QT_SEGMENT_RESET) {
        if (ours || !segment->life)
            cut_off(m);
        return false;
    }
    if (ours && !m->accepted) {
        m->accepted = true;
        peers_replay_from(&m->peers, QT_MASTER);
    }
    return ours;
}

static bool heed_agent(struct mesh *m, struct peer *p, unsigned life, uint64_t now)
{
    if (!p->life) {
        p->life = life;
        channel_replay(&p->channel); /* so that it is answered at once */
    }
    if (life != p->life)
        send_reset(m, p->node, life, now);
    return life == p->life;
}

/* Only a message that spans segments is copied. */
static void deliver(struct mesh *m, struct peer *p, struct buf *fresh)
{
    if (p->in.len) {
        buf_add(&p->in, fresh->data, fresh->len);
        m->ops->deliver(m->arg, p->node, &p->in);
    } else {
        m->ops->deliver(m->arg, p->node, fresh);
        buf_add(&p->in, fresh->data, fresh->len);
    }
}

static bool take_segment(struct mesh *m, struct hop *h, const qt_frame *frame, uint64_t now)
{
    const qt_segment *segment = &FRAME(frame).segment;

    if (segment->from >= m->config.nodes || segment->to >= m->config.nodes ||
        segment->from == segment->to)
        return false;
    if (segment->to != m->config.self) {
        forward(m, h, frame, now);
        return true;
    }
    if (segment->from == QT_LEADER && !heed_leader(m, segment))
        return true;

    struct peer *p = peers_activate(&m->peers, segment->from);
    if (p->forgotten || !m->accepted ||
        (m->config.self == QT_LEADER && !heed_agent(m, p, segment->life, now)))
        return true;

    struct buf fresh;
    if (channel_receive(&p->channel, segment, &fresh, now) && fresh.len)
        deliver(m, p, &fresh);
    return true;
}

bool mesh_input(struct mesh *m, void *link, const qt_frame *frame, uint64_t now)
{
    struct hop *h = find_hop(m, link);

    if (!h)
        return false;
    h->heard_at = now;
    if (frame->type != QT_PING)
        mark_busy(m, h, now);
    switch (frame->type) {
    case QT_PING:
        return true;
    case QT_ROUTES:
        return take_routes(m, h, &FRAME(frame).routes, now);
    case QT_REPLAY:
        if (h == m->parent)
            replay_subtree(m, now);
        return h == m->parent;
    case QT_SEGMENT:
        return take_segment(m, h, frame, now);
    default:
        return false;
    }
}

/* Work that is due. Each run_*() returns when it is next due. */

static uint64_t run_parent(struct mesh *m, uint64_t now)
{
    uint64_t lost_at = m->redial.lost_at;

    if (lost_at != NEVER && now >= lost_at + m->config.timeout_ms)
        cut_off(m);
    if (m->cut_off)
        return NEVER;
    if (redial_begin(&m->redial, now))
        m->ops->dial(m->arg, m->redial.target);
    return MIN(m->redial.next_at, lost_at == NEVER ? NEVER : lost_at + m->config.timeout_ms);
}

static void drop_useless_links(struct mesh *m, uint64_t now)
{
    for (struct hop *h = LIST_FIRST(&m->hops), *next; h; h = next) {
        next = LIST_NEXT(h, entry);
        if (now >= h->heard_at + m->config.silence_ms)
            drop_hop(m, h, MESH_SILENT, now);
        else if (!mesh_has_way_up(m) && now >= m->redial.lost_at + m->config.silence_ms)
            drop_hop(m, h, MESH_NO_WAY_UP, now);
    }
}

/* A beat may go early, so that a node with many links wakes once for all of them. */
static uint64_t run_beats(struct mesh *m, uint64_t now)
{
    struct hop *h;

    if (now < m->hops_due)
        return m->hops_due;
    m->hops_due = NEVER;
    LIST_FOREACH (h, &m->hops, entry) {
        uint64_t interval = beat_interval(m, h);

        if (now + interval / (interval < m->config.heartbeat_ms ? 4 : 2) >= h->sent_at + interval)
            send_frame(m, h, &(qt_frame){.type = QT_PING}, now);

        uint64_t beat = h->sent_at + beat_interval(m, h);
        m->hops_due = MIN(m->hops_due, MIN(beat, h->heard_at + m->config.silence_ms));
    }
    return m->hops_due;
}

/* A crowded link still takes something: the nodes below could keep it so for ever. */
static void send_segments(struct mesh *m, struct peer *p, uint64_t now)
{
    bool leader = m->config.self == QT_LEADER;
    bool allowed = leader ? p->life != 0 : m->accepted || p->node == QT_LEADER;
    struct hop *h = allowed ? route(m, p->node) : NULL;
    qt_frame frame = {.type = QT_SEGMENT};
    qt_segment *segment = &FRAME(&frame).segment;
    size_t queued;

    while (h && (queued = m->ops->queued(m->arg, h->link)) < FORWARD_QUEUE_MAX &&
           channel_next(&p->channel, segment, queued >= OWN_QUEUE_MAX, now)) {
        segment->from = m->config.self;
        segment->to = p->node;
        segment->life = leader ? p->life : m->config.life;
        send_frame(m, h, &frame, now);
    }
}

/* A reset can be lost like any segment, so it is repeated until the node has gone. */
static uint64_t run_forgotten(struct mesh *m, struct peer *p, uint64_t now)
{
    channel_free(&p->channel);
    channel_init(&p->channel);
    buf_free(&p->in);
    if (m->config.self != QT_LEADER || !route_down(m, p->node))
        return NEVER;
    if (now >= p->reset_at) {
        send_reset(m, p->node, 0, now);
        p->reset_at = now + m->config.heartbeat_ms;
    }
    return p->reset_at;
}

static uint64_t run_channels(struct mesh *m, uint64_t now)
{
    uint64_t due = NEVER;

    if (!TAILQ_EMPTY(&m->peers.active))
        m->trim_at = now + TRIM_AFTER_MS;
    for (struct peer *p = TAILQ_FIRST(&m->peers.active), *next; p; p = next) {
        next = TAILQ_NEXT(p, in_active);
        if (!p->forgotten && now >= channel_due(&p->channel))
            send_segments(m, p, now);

        uint64_t again = p->forgotten ? run_forgotten(m, p, now) : channel_due(&p->channel);
        if (again == NEVER)
            peers_deactivate(&m->peers, p);
        else if (again > now) /* or else it waits for a route, or for room on it */
            due = MIN(due, again);
    }
    return due;
}

static uint64_t run_trim(struct mesh *m, uint64_t now)
{
    if (now < m->trim_at)
        return m->trim_at;
    peers_trim(&m->peers);
    buf_trim(&m->to_self);
    buf_trim(&m->from_self);
    return m->trim_at = NEVER;
}

uint64_t mesh_run(struct mesh *m, uint64_t now)
{
    if (now >= m->hops_due)
        drop_useless_links(m, now);

    uint64_t parent = run_parent(m, now);
    while (m->to_self.len) {
        buf_add(&m->from_self, m->to_self.data, m->to_self.len);
        buf_drop(&m->to_self, m->to_self.len);
        m->ops->deliver(m->arg, m->config.self, &m->from_self);
    }

    uint64_t channels = run_channels(m, now);
    uint64_t beats = run_beats(m, now);
    uint64_t trim = run_trim(m, now);
    return MIN(MIN(parent, channels), MIN(beats, trim));
}
