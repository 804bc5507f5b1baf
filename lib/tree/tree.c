#include "lib/tree/tree.h"

#include <errno.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/net/dial.h"
#include "lib/tree/mesh.h"
#include "lib/tree/nodeset.h"
#include "lib/tree/silence.h"
#include "lib/wire/wire.h"

enum {
    GOODBYE_MS = 3000,
    FIRST_CALL_MS = 250
};

struct link {
    LIST_ENTRY(link) entry;
    struct tree *tree;
    struct conn *conn;
    unsigned child; /* QT_LEADER for the link up */
    bool idle;      /* nothing but heartbeats since the last one */
    uint64_t heard_at;
};

struct tree {
    struct loop *loop;
    struct tree_config config;
    const struct tree_ops *ops;
    void *arg;
    struct mesh *mesh;
    struct nodeset *garbled;
    struct timer *run;
    LIST_HEAD(, link) links;
    struct dial *dial;
    unsigned dialled, attached; /* ancestors */
    unsigned reconnects;
    uint64_t call_ms, called_at;
    bool paused;
    void (*closed)(void *arg); /* set by tree_close() */
    struct timer *goodbye;
    qt_bye to_children;
};

static void link_free(struct link *l)
{
    LIST_REMOVE(l, entry);
    conn_free(l->conn);
    free(l);
}

static void describe_break(const struct link *l, int errnum, struct report *r)
{
    report_init(r, CAUSE_LINK_LOST, "", "the link to its agent broke: %s",
                errnum ? strerror(errnum) : "closed by the other end");
    net_annotate(conn_fd(l->conn), r);
}

/* R is NULL if the peer said that it leaves. */
static void lose_link(struct link *l, const struct report *r)
{
    struct tree *t = l->tree;
    unsigned child = l->child;

    mesh_link_lost(t->mesh, l, !r, loop_now(t->loop));
    if (r) /* an end of file would say that this process is gone */
        net_reset_on_close(conn_fd(l->conn));
    link_free(l);
    timer_soon(t->run);
    if (child)
        t->ops->child_down(t->arg, child, r);
}

static bool is_to_leader_in_job(const struct link *l)
{
    const struct tree *t = l->tree;

    return t->config.leader_in_job && !l->child &&
           t->config.ancestors[t->attached].node == QT_LEADER;
}

static void tell_pause(struct link *l)
{
    wire_put_frame(conn_out(l->conn), &(qt_frame){QT_PAUSE, {.paused = l->tree->paused}});
}

static void set_paused(struct tree *t, bool paused)
{
    struct link *l;

    if (t->paused == paused || t->closed)
        return;
    t->paused = paused;
    LIST_FOREACH (l, &t->links, entry)
        if (l->child)
            tell_pause(l);
    t->ops->paused(t->arg, paused);
}

/* Keeps the link to a stopped leader alive, for as long as its host acknowledges our beats. */
static void notice_stopped_leader(struct tree *t)
{
    uint64_t now = loop_now(t->loop);
    struct link *l;

    LIST_FOREACH (l, &t->links, entry) {
        if (is_to_leader_in_job(l) &&
            silence_is_a_stop(conn_fd(l->conn), t->config.settings, now - l->heard_at)) {
            mesh_input(t->mesh, l, &(qt_frame){.type = QT_PING}, now);
            set_paused(t, true);
        }
    }
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    struct link *l = arg;
    struct report r;

    (void)c;
    if (!errnum && is_to_leader_in_job(l))
        l->tree->ops->over(l->tree->arg, TREE_JOB_OVER);
    describe_break(l, errnum, &r);
    lose_link(l, &r);
}

/* Returns whether L is still there. */
static bool take_frame(struct link *l, const qt_frame *frame)
{
    struct tree *t = l->tree;

    if (frame->type == QT_BYE) {
        if (!l->child && FRAME(frame).bye == QT_BYE_JOB_OVER)
            t->ops->over(t->arg, TREE_JOB_OVER);
        lose_link(l, NULL);
        return false;
    }
    l->heard_at = loop_now(t->loop);
    if (is_to_leader_in_job(l))
        set_paused(t, false);
    if (frame->type == QT_PAUSE && !l->child) {
        set_paused(t, FRAME(frame).paused);
        return true;
    }
    if (!mesh_input(t->mesh, l, frame, loop_now(t->loop))) {
        on_closed(l, l->conn, EPROTO);
        return false;
    }
    if (frame->type == QT_PING && l->idle)
        conn_trim(l->conn);
    l->idle = frame->type == QT_PING;
    return true;
}

static void on_input(void *arg, struct conn *c)
{
    struct link *l = arg;
    enum wire_result result;
    qt_frame frame;

    timer_soon(l->tree->run);
    while ((result = wire_take_frame(conn_in(c), &frame)) == WIRE_OK) {
        bool alive = take_frame(l, &frame);

        wire_free_frame(&frame);
        if (!alive)
            return;
    }
    if (result == WIRE_BAD)
        on_closed(l, c, EPROTO);
}

static void on_drained(void *arg, struct conn *c)
{
    (void)c;
    timer_soon(((struct link *)arg)->tree->run);
}

static struct link *link_new(struct tree *t, unsigned child, struct conn *c)
{
    static const struct conn_ops ops = {NULL, on_input, on_drained, on_closed};
    struct link *l = xcalloc(1, sizeof *l);

    *l = (struct link){.tree = t, .conn = c, .child = child, .heard_at = loop_now(t->loop)};
    LIST_INSERT_HEAD(&t->links, l, entry);
    conn_hand_over(c, &ops, l);
    timer_soon(t->run);
    return l;
}

void tree_set_parent(struct tree *t, struct conn *c)
{
    t->attached = t->dialled;
    t->call_ms = FIRST_CALL_MS;
    set_paused(t, false);
    mesh_set_parent(t->mesh, link_new(t, QT_LEADER, c), loop_now(t->loop));
}

void tree_add_child(struct tree *t, unsigned node, struct conn *c)
{
    struct link *l = link_new(t, node, c);

    mesh_add_child(t->mesh, node, l, loop_now(t->loop));
    if (t->paused)
        tell_pause(l);
}

static void on_dialled(void *arg, const struct dial_result *result)
{
    struct tree *t = arg;

    t->dial = NULL;
    if (result->conn && result->answer->type == QT_WELCOME) {
        t->reconnects++;
        tree_set_parent(t, result->conn);
        return;
    }
    if (result->conn && FRAME(result->answer).bye == QT_BYE_JOB_OVER)
        t->ops->over(t->arg, TREE_JOB_OVER);
    /* A reset that reaches only the other end leaves us waiting, so calls start out short. */
    if (loop_now(t->loop) - t->called_at >= t->call_ms)
        t->call_ms = MIN(2 * t->call_ms, t->config.settings->link_silence);
    conn_free(result->conn);
    mesh_dial_failed(t->mesh, loop_now(t->loop));
    timer_soon(t->run);
}

static void mesh_dial(void *arg, unsigned ancestor)
{
    struct tree *t = arg;
    struct dial_request request = {
        .key = t->config.key,
        .expected = *key_fingerprint(t->config.key),
        .to = t->config.ancestors[ancestor].at,
        .hello.node = t->config.self,
        .timeout_ms = t->call_ms,
    };

    t->dialled = ancestor;
    t->called_at = loop_now(t->loop);
    t->dial = dial_start(t->loop, &request, on_dialled, t);
}

static void mesh_send(void *arg, void *link, const qt_frame *frame)
{
    struct conn *c = ((struct link *)link)->conn;
    const qt_segment *segment = &FRAME(frame).segment;

    (void)arg;
    if (frame->type == QT_SEGMENT) {
        wire_put_segment_head(conn_out(c), segment);
        conn_write(c, segment->data.qt_data_val, segment->data.qt_data_len);
        wire_put_padding(conn_out(c), segment->data.qt_data_len);
    } else {
        wire_put_frame(conn_out(c), frame);
    }
}

static size_t mesh_queued(void *arg, void *link)
{
    (void)arg;
    return conn_queued(((struct link *)link)->conn);
}

static void mesh_drop(void *arg, void *link, enum mesh_drop why)
{
    struct tree *t = arg;
    struct link *l = link;
    struct report r;

    if (why == MESH_SILENT)
        silence_describe(conn_fd(l->conn), t->config.settings, &r);
    else
        describe_break(l, ECONNRESET, &r); /* at the child's end, since it has called again */
    if (l->child && why != MESH_NO_WAY_UP)
        t->ops->child_down(t->arg, l->child, &r);
    if (why == MESH_NO_WAY_UP) {
        mesh_send(t, l, &(qt_frame){QT_BYE, {.bye = QT_BYE_TRY_HIGHER}});
        conn_flush(l->conn);
    } else {
        net_reset_on_close(conn_fd(l->conn));
    }
    link_free(l);
}

static void mesh_deliver(void *arg, unsigned from, struct buf *in)
{
    struct tree *t = arg;
    enum wire_result result;
    qt_msg msg;

    if (nodeset_has(t->garbled, from)) {
        buf_drop(in, in->len);
        return;
    }
    while ((result = wire_take_msg(in, &msg)) == WIRE_OK) {
        msg.node = from;
        if (!t->closed)
            t->ops->message(t->arg, &msg);
        wire_free_msg(&msg);
    }
    if (result == WIRE_BAD) {
        buf_drop(in, in->len);
        nodeset_add(t->garbled, from);
        if (!t->closed)
            t->ops->garbled(t->arg, from);
    }
}

static void mesh_reach(void *arg, unsigned node, bool reachable)
{
    struct tree *t = arg;

    t->ops->reach(t->arg, node, reachable);
}

static void mesh_cut_off(void *arg)
{
    struct tree *t = arg;

    t->ops->over(t->arg, TREE_CUT_OFF);
}

static void run(void *arg)
{
    struct tree *t = arg;

    if (t->closed)
        return;
    notice_stopped_leader(t);
    timer_at(t->run, mesh_run(t->mesh, loop_now(t->loop)));
}

struct buf *tree_stream(struct tree *t, unsigned node)
{
    timer_soon(t->run);
    return t->closed ? NULL : mesh_stream(t->mesh, node);
}

bool tree_send(struct tree *t, const qt_msg *msg)
{
    struct buf *stream = tree_stream(t, msg->node);

    return !stream || wire_put_msg(stream, msg);
}

size_t tree_backlog(const struct tree *t, unsigned node)
{
    return mesh_backlog(t->mesh, node);
}

void tree_forget(struct tree *t, unsigned node)
{
    mesh_forget(t->mesh, node);
    timer_soon(t->run);
}

bool tree_has_way_up(const struct tree *t)
{
    return mesh_has_way_up(t->mesh);
}

void tree_describe(const struct tree *t, struct tree_link_facts *facts)
{
    const struct link *l;

    *facts = (struct tree_link_facts){
        .linked = tree_has_way_up(t),
        .parent = t->config.ancestor_count ? t->config.ancestors[t->attached].node : QT_LEADER,
        .reconnects = t->reconnects,
        .queued = tree_backlog(t, QT_LEADER),
    };
    LIST_FOREACH (l, &t->links, entry) {
        facts->children += l->child != QT_LEADER;
        if (!l->child) {
            facts->queued = MAX(facts->queued, conn_queued(l->conn));
            net_facts(conn_fd(l->conn), &facts->tcp);
        }
    }
}

static void link_closed(void *arg)
{
    struct link *l = arg;
    struct tree *t = l->tree;

    l->conn = NULL;
    link_free(l);
    if (LIST_EMPTY(&t->links))
        t->closed(t->arg);
}

/* On a turn of its own, since tree_close() may be called while a link's input is being read. */
static void say_goodbye(void *arg)
{
    struct tree *t = arg;
    struct link *l;

    dial_cancel(t->dial);
    t->dial = NULL;
    LIST_FOREACH (l, &t->links, entry) {
        mesh_send(t, l, &(qt_frame){QT_BYE, {.bye = l->child ? t->to_children : QT_BYE_LEAVING}});
        conn_close(l->conn, GOODBYE_MS, link_closed, l);
    }
    if (LIST_EMPTY(&t->links))
        t->closed(t->arg);
}

void tree_close(struct tree *t, qt_bye to_children, void (*done)(void *arg))
{
    t->closed = done;
    t->to_children = to_children;
    timer_soon(t->goodbye);
}

static unsigned draw_life(void)
{
    unsigned life = (unsigned)clock_ms();

    RAND_bytes((unsigned char *)&life, sizeof life);
    return MAX(life, 1U);
}

struct tree *tree_new(struct loop *loop, const struct tree_config *config,
                      const struct tree_ops *ops, void *arg)
{
    static const struct mesh_ops mesh_ops = {mesh_send,    mesh_queued, mesh_drop,   mesh_dial,
                                             mesh_deliver, mesh_reach,  mesh_cut_off};
    struct tree *t = xcalloc(1, sizeof *t);
    struct mesh_config mesh = {
        .self = config->self,
        .nodes = config->nodes,
        .ancestors = config->ancestor_count,
        .life = draw_life(),
        .heartbeat_ms = config->settings->link_heartbeat,
        .silence_ms = config->settings->link_silence,
        .timeout_ms = config->settings->link_timeout,
    };

    *t = (struct tree){.loop = loop, .config = *config, .ops = ops, .arg = arg};
    t->mesh = mesh_new(&mesh, &mesh_ops, t);
    t->garbled = nodeset_new(config->nodes);
    t->run = timer_new(loop, run, t);
    t->goodbye = timer_new(loop, say_goodbye, t);
    return t;
}

void tree_free(struct tree *t)
{
    if (!t)
        return;
    for (struct link *l = LIST_FIRST(&t->links), *next; l; l = next) {
        next = LIST_NEXT(l, entry);
        link_free(l);
    }
    dial_cancel(t->dial);
    timer_free(t->run);
    timer_free(t->goodbye);
    mesh_free(t->mesh);
    free(t->garbled);
    free(t);
}
