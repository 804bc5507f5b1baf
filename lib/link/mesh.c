#include "lib/link/mesh.h"

#include <sys/queue.h>

#include "lib/base/clock.h"
#include "lib/link/channel.h"
#include "lib/link/nodeset.h"
#include "lib/link/redial.h"

enum {
    OWN_QUEUE_MAX = 512 * 1024,           /* our channels wait until a link's queue is below this */
    FORWARD_QUEUE_MAX = 32 * 1024 * 1024, /* other nodes' segments are dropped above this */
    BEAT_FIRST_MS = 50,
    TRIM_AFTER_MS = 2000,
    AGENT_BUCKETS = 64,
};

struct hop {
    LIST_ENTRY(hop) entry;
    void *link;
    unsigned node;         /* a child's */
    struct nodeset *below; /* NULL for the parent */
    uint64_t heard_at, sent_at, busy_at;
};

struct peer {
    SLIST_ENTRY(peer) in_bucket;
    TAILQ_ENTRY(peer) in_active;
    unsigned node;
    bool active, forgotten;
    struct channel channel;
};

SLIST_HEAD(bucket, peer);

struct mesh {
    struct mesh_config config;
    const struct mesh_ops *ops;
    void *arg;
    LIST_HEAD(, hop) hops;
    struct hop *parent;
    struct redial redial;
    bool cut_off;
    struct bucket *buckets;
    unsigned bucket_count;
    TAILQ_HEAD(, peer) active; /* those whose channel has work or a timer */
    struct buf to_self, from_self;
    uint64_t trim_at;
};

struct mesh *mesh_new(const struct mesh_config *config, const struct mesh_ops *ops, void *arg)
{
    struct mesh *m = xcalloc(1, sizeof *m);

    *m = (struct mesh){.config = *config, .ops = ops, .arg = arg, .trim_at = NEVER};
    m->config.silence_ms = MAX(config->silence_ms, 3 * config->heartbeat_ms);
    m->bucket_count = config->self == QT_LEADER ? config->nodes : AGENT_BUCKETS;
    m->buckets = xcalloc(m->bucket_count, sizeof *m->buckets);
    TAILQ_INIT(&m->active);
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
    for (unsigned i = 0; i < m->bucket_count; i++) {
        for (struct peer *p = SLIST_FIRST(&m->buckets[i]), *next; p; p = next) {
            next = SLIST_NEXT(p, in_bucket);
            channel_free(&p->channel);
            free(p);
        }
    }
    buf_free(&m->to_self);
    buf_free(&m->from_self);
    free(m->buckets);
    free(m);
}

/* Channels. */

static struct peer *find_peer(const struct mesh *m, unsigned node)
{
    struct peer *p;

    SLIST_FOREACH (p, &m->buckets[node % m->bucket_count], in_bucket)
        if (p->node == node)
            return p;
    return NULL;
}

static struct peer *wake_peer(struct mesh *m, unsigned node)
{
    struct peer *p = find_peer(m, node);

    if (!p) {
        p = xcalloc(1, sizeof *p);
        p->node = node;
        channel_init(&p->channel);
        SLIST_INSERT_HEAD(&m->buckets[node % m->bucket_count], p, in_bucket);
    }
    if (!p->active)
        TAILQ_INSERT_TAIL(&m->active, p, in_active);
    p->active = true;
    return p;
}

struct buf *mesh_stream(struct mesh *m, unsigned node)
{
    if (node == m->config.self)
        return &m->to_self;

    struct peer *p = node < m->config.nodes ? wake_peer(m, node) : NULL;
    return p && !p->forgotten ? &p->channel.out : NULL;
}

void mesh_forget(struct mesh *m, unsigned node)
{
    wake_peer(m, node)->forgotten = true; /* deliver() may be using its buffer: free that later */
}

size_t mesh_backlog(const struct mesh *m, unsigned node)
{
    const struct peer *p = find_peer(m, node);

    return p ? p->channel.out.len : 0;
}

/* Routes. */

/* Two children claim a node only while the older claim's link has yet to time out. */
static struct hop *route_down(const struct mesh *m, unsigned node)
{
    struct hop *best = NULL;
    struct hop *h;

    LIST_FOREACH (h, &m->hops, entry)
        if (h->below && nodeset_has(h->below, node) && (!best || h->heard_at > best->heard_at))
            best = h;
    return best;
}

static struct hop *route(const struct mesh *m, unsigned node)
{
    struct hop *down = route_down(m, node);

    return down ? down : m->parent;
}

static void send_frame(struct mesh *m, struct hop *h, const qt_frame *frame, uint64_t now)
{
    h->sent_at = now;
    if (frame->type != QT_PING)
        h->busy_at = now;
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

    nodeset_add(h->below, node);
    if (find_peer(m, node))
        channel_replay(&wake_peer(m, node)->channel);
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
    if (!route_down(m, node)) {
        buf_add(news, &node, sizeof node);
        m->ops->reach(m->arg, node, false);
    } else if (find_peer(m, node)) {
        channel_replay(&wake_peer(m, node)->channel);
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
    struct hop *h;

    LIST_FOREACH (h, &m->hops, entry)
        if (h->link == link)
            return h;
    return NULL;
}

static struct hop *add_hop(struct mesh *m, void *link, uint64_t now)
{
    struct hop *h = xcalloc(1, sizeof *h);

    *h = (struct hop){.link = link, .heard_at = now, .sent_at = now, .busy_at = now};
    LIST_INSERT_HEAD(&m->hops, h, entry);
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
    struct peer *p;
    struct hop *h;

    for (unsigned i = 0; i < m->bucket_count; i++)
        SLIST_FOREACH (p, &m->buckets[i], in_bucket)
            channel_replay(&wake_peer(m, p->node)->channel);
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
    if (segment->flags & QT_SEGMENT_RESET) {
        if (segment->from == QT_LEADER)
            cut_off(m);
        return true;
    }

    struct peer *p = wake_peer(m, segment->from);
    if (p->forgotten) {
        qt_segment reset = {.from = segment->to, .to = segment->from, .flags = QT_SEGMENT_RESET};

        forward(m, NULL, &(qt_frame){QT_SEGMENT, {.segment = reset}}, now);
        return true;
    }

    size_t had = p->channel.in.len;
    if (channel_receive(&p->channel, segment, now) && p->channel.in.len > had)
        m->ops->deliver(m->arg, p->node, &p->channel.in);
    return true;
}

bool mesh_input(struct mesh *m, void *link, const qt_frame *frame, uint64_t now)
{
    struct hop *h = find_hop(m, link);

    if (!h)
        return false;
    h->heard_at = now;
    if (frame->type != QT_PING)
        h->busy_at = now;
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

/* A reset may reach only one end, and the other learns of it when it next sends. So beats come
 * quickly after traffic, when a break is likely and someone is likely to wait, and then slow. */
static uint64_t next_beat(const struct mesh *m, const struct hop *h)
{
    uint64_t idle = h->sent_at > h->busy_at ? h->sent_at - h->busy_at : 0;

    return h->sent_at + MIN(MAX(idle, BEAT_FIRST_MS), m->config.heartbeat_ms);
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

static uint64_t run_beats(struct mesh *m, uint64_t now)
{
    uint64_t due = NEVER;
    struct hop *h;

    LIST_FOREACH (h, &m->hops, entry) {
        if (now >= next_beat(m, h))
            send_frame(m, h, &(qt_frame){.type = QT_PING}, now);

        uint64_t beat = next_beat(m, h);
        due = MIN(due, MIN(beat, h->heard_at + m->config.silence_ms));
    }
    return due;
}

/* Returns false if the channel has to wait for a route, or for room on it. */
static bool send_segments(struct mesh *m, struct peer *p, uint64_t now)
{
    qt_frame frame = {.type = QT_SEGMENT};
    qt_segment *segment = &FRAME(&frame).segment;
    struct hop *h = route(m, p->node);

    while (h && m->ops->queued(m->arg, h->link) < OWN_QUEUE_MAX) {
        if (!channel_next(&p->channel, segment, now))
            return true;
        segment->from = m->config.self;
        segment->to = p->node;
        send_frame(m, h, &frame, now);
    }
    return false;
}

static uint64_t run_channels(struct mesh *m, uint64_t now)
{
    uint64_t due = NEVER;

    if (!TAILQ_EMPTY(&m->active))
        m->trim_at = now + TRIM_AFTER_MS;
    for (struct peer *p = TAILQ_FIRST(&m->active), *next; p; p = next) {
        next = TAILQ_NEXT(p, in_active);
        if (p->forgotten) {
            channel_free(&p->channel);
            channel_init(&p->channel);
        }
        if (now >= channel_due(&p->channel) && !send_segments(m, p, now))
            continue;
        due = MIN(due, channel_due(&p->channel));
        if (channel_due(&p->channel) == NEVER) {
            TAILQ_REMOVE(&m->active, p, in_active);
            p->active = false;
        }
    }
    return due;
}

static uint64_t run_trim(struct mesh *m, uint64_t now)
{
    struct peer *p;

    if (now < m->trim_at)
        return m->trim_at;
    for (unsigned i = 0; i < m->bucket_count; i++) {
        SLIST_FOREACH (p, &m->buckets[i], in_bucket) {
            buf_trim(&p->channel.in);
            buf_trim(&p->channel.out);
        }
    }
    buf_trim(&m->to_self);
    buf_trim(&m->from_self);
    return m->trim_at = NEVER;
}

uint64_t mesh_run(struct mesh *m, uint64_t now)
{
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
