#include "node/common/admission.h"

#include <stdlib.h>

#include "lib/net/listener.h"
#include "node/common/agent_start.h"

struct admission {
    struct node *node;
    struct listener *listener;
    struct buf addresses;

    struct fingerprint visitors_key;
    void (*visit)(void *arg, struct conn *c);
    void *visit_arg;
};

struct admission *admission_new(struct node *n)
{
    struct admission *d = xcalloc(1, sizeof *d);

    d->node = n;
    return d;
}

void admission_free(struct admission *d)
{
    if (!d)
        return;
    listener_close(d->listener);
    buf_free(&d->addresses);
    free(d);
}

void admission_write_briefing(struct admission *d, const char *host, struct buf *out)
{
    struct node *n = d->node;
    unsigned count = MIN(n->ancestor_count + 1, QT_DEPTH_MAX);
    qt_ancestor line[QT_DEPTH_MAX] = {{n->id, n->host, buf_str(&d->addresses)}};
    struct buf addresses[QT_DEPTH_MAX] = {{0}};
    struct buf settings = {0};
    struct buf key = {0};

    for (unsigned i = 1; i < count; i++) {
        struct tree_ancestor *a = &n->ancestors[n->ancestor_count - count + i];

        net_endpoints_format(&a->at, &addresses[i]);
        line[i] = (qt_ancestor){a->node, a->host, buf_str(&addresses[i])};
    }
    key_export(n->key, &key);

    qt_briefing briefing = {
        .job_key = {(u_int)key.len, key.data},
        .job = node_describe_job(n, &settings),
        .host = (char *)host,
        .ancestors = {count, line},
    };
    wire_put_frame(out, &(qt_frame){QT_WELCOME, {.briefing = &briefing}});
    for (unsigned i = 1; i < count; i++)
        buf_free(&addresses[i]);
    buf_free(&settings);
    buf_free(&key);
}

static bool has_job_key(const struct admission *d, const struct fingerprint *key)
{
    return fingerprint_equal(key, key_fingerprint(d->node->key));
}

void admission_expect_visitors(struct admission *d, const struct fingerprint *key,
                               void (*visit)(void *arg, struct conn *c), void *arg)
{
    d->visitors_key = *key;
    d->visit = visit;
    d->visit_arg = arg;
}

static bool has_visitors_key(const struct admission *d, const struct fingerprint *key)
{
    return d->visit && fingerprint_equal(key, &d->visitors_key);
}

static bool knows(void *arg, const struct fingerprint *key)
{
    struct admission *d = arg;
    struct newcomer newcomer;

    return has_job_key(d, key) || has_visitors_key(d, key) ||
           agent_start_find(d->node->agent_start, key, &newcomer);
}

static void admit_newcomer(struct admission *d, struct conn *c, const qt_hello *hello)
{
    struct newcomer newcomer;

    if (!agent_start_find(d->node->agent_start, conn_peer(c), &newcomer) ||
        newcomer.node != hello->node || newcomer.linked) {
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
        return;
    }
    admission_write_briefing(d, newcomer.host, conn_out(c));
    tree_add_child(d->node->tree, hello->node, c);
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    struct admission *d = arg;
    struct node *n = d->node;

    if (n->ending) {
        listener_turn_away(c, n->job_over ? QT_BYE_JOB_OVER : QT_BYE_LEAVING);
    } else if (has_visitors_key(d, conn_peer(c))) {
        d->visit(d->visit_arg, c);
    } else if (hello->node == QT_LEADER || hello->node == n->id || hello->node > n->hosts) {
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
    } else if (!tree_has_way_up(n->tree)) {
        listener_turn_away(c, QT_BYE_TRY_HIGHER);
    } else if (!has_job_key(d, conn_peer(c))) {
        admit_newcomer(d, c, hello);
    } else if (hello->died) {
        node_tell(n, QT_LEADER,
                  (qt_body){QT_CHILD_NEWS, {.news = {hello->node, QT_HOST_GONE, hello->died}}});
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
    } else {
        wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
        tree_add_child(n->tree, hello->node, c);
    }
}

const char *admission_addresses(struct admission *d, struct error *err)
{
    static const struct listener_ops ops = {knows, admit};
    struct node *n = d->node;
    bool loopback = job_is_local(&n->job);

    if (d->listener)
        return buf_str(&d->addresses);
    d->listener = listener_open(n->loop, n->key, &n->settings, loopback, &ops, d, err);
    if (!d->listener)
        return NULL;
    listener_format_addresses(d->listener, &d->addresses);
    return buf_str(&d->addresses);
}

void admission_recheck(struct admission *d)
{
    listener_recheck(d->listener);
}
