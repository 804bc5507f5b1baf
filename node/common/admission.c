#include "node/common/admission.h"

#include <stdlib.h>

#include "node/common/agent_start.h"

struct admission {
    struct node *node;
    struct listener *listener;
    struct buf addresses;

    struct visitor_kind {
        const struct listener_ops *ops;
        void *arg;
    } visitors[2];

    struct listener *for_credentials; /* unless LISTENER serves for that */
    void (*presents)(void *arg, struct conn *c, const char *credential);
    void *presents_arg;
};

struct admission *admission_new(struct node *n)
{
    struct admission *a = xcalloc(1, sizeof *a);

    a->node = n;
    return a;
}

void admission_free(struct admission *a)
{
    if (!a)
        return;
    listener_close(a->listener);
    listener_close(a->for_credentials);
    buf_free(&a->addresses);
    free(a);
}

void admission_write_briefing(struct admission *a, const char *host, struct buf *out)
{
    struct node *n = a->node;
    unsigned count = MIN(n->ancestor_count + 1, QT_DEPTH_MAX);
    qt_ancestor line[QT_DEPTH_MAX] = {{n->id, n->host, buf_str(&a->addresses)}};
    struct buf addresses[QT_DEPTH_MAX] = {{0}};
    struct buf settings = {0};
    struct buf key = {0};

    for (unsigned i = 1; i < count; i++) {
        struct tree_ancestor *ancestor = &n->ancestors[n->ancestor_count - count + i];

        net_endpoints_format(&ancestor->at, &addresses[i]);
        line[i] = (qt_ancestor){ancestor->node, ancestor->host, buf_str(&addresses[i])};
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

static bool has_job_key(const struct admission *a, const struct fingerprint *key)
{
    return fingerprint_equal(key, key_fingerprint(a->node->key));
}

void admission_expect_visitors(struct admission *a, const struct listener_ops *ops, void *arg)
{
    a->visitors[a->visitors[0].ops != NULL] = (struct visitor_kind){ops, arg};
}

static const struct visitor_kind *visitor_kind_of(const struct admission *a,
                                                  const struct fingerprint *key)
{
    for (const struct visitor_kind *v = a->visitors; v < a->visitors + COUNT_OF(a->visitors); v++)
        if (v->ops && v->ops->knows(v->arg, key))
            return v;
    return NULL;
}

static bool knows(void *arg, const struct fingerprint *key)
{
    struct admission *a = arg;
    struct newcomer newcomer;

    return has_job_key(a, key) || visitor_kind_of(a, key) ||
           agent_start_find(a->node->agent_start, key, &newcomer);
}

static void admit_newcomer(struct admission *a, struct conn *c, const qt_hello *hello)
{
    struct newcomer newcomer;

    if (!agent_start_find(a->node->agent_start, conn_peer(c), &newcomer) ||
        newcomer.node != hello->node || newcomer.linked) {
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
        return;
    }
    admission_write_briefing(a, newcomer.host, conn_out(c));
    tree_add_child(a->node->tree, hello->node, c);
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    struct admission *a = arg;
    struct node *n = a->node;
    const struct visitor_kind *visitor = visitor_kind_of(a, conn_peer(c));

    if (n->ending) {
        listener_turn_away(c, n->job_over ? QT_BYE_JOB_OVER : QT_BYE_LEAVING);
    } else if (visitor) {
        visitor->ops->admit(visitor->arg, c, hello);
    } else if (hello->node == QT_LEADER || hello->node == n->id || hello->node > n->hosts) {
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
    } else if (!tree_has_way_up(n->tree)) {
        listener_turn_away(c, QT_BYE_TRY_HIGHER);
    } else if (!has_job_key(a, conn_peer(c))) {
        admit_newcomer(a, c, hello);
    } else if (hello->died) {
        node_tell(n, QT_LEADER,
                  (qt_body){QT_CHILD_NEWS, {.news = {hello->node, QT_HOST_GONE, hello->died, ""}}});
        listener_turn_away(c, QT_BYE_TURNED_AWAY);
    } else {
        wire_put_frame(conn_out(c), &(qt_frame){.type = QT_WELCOME});
        tree_add_child(n->tree, hello->node, c);
    }
}

static void on_credential(void *arg, struct conn *c, const char *credential)
{
    struct admission *a = arg;

    if (a->node->ending)
        conn_free(c);
    else
        a->presents(a->presents_arg, c, credential);
}

bool admission_expect_credentials(struct admission *a, unsigned port,
                                  void (*presents)(void *arg, struct conn *c,
                                                   const char *credential),
                                  void *arg)
{
    static const struct listener_ops ops = {knows, admit, on_credential};
    struct node *n = a->node;
    struct settings settings = n->settings;
    struct error ignored;

    settings.link_ports = (struct port_range){port, port};
    a->presents = presents;
    a->presents_arg = arg;

    struct listener *opened = listener_open(n->loop, n->key, &settings, false, &ops, a, &ignored);
    *(n->settings.link_ports.low ? &a->listener : &a->for_credentials) = opened;
    if (a->listener)
        listener_format_addresses(a->listener, &a->addresses);
    return opened;
}

const char *admission_addresses(struct admission *a, struct error *err)
{
    static const struct listener_ops ops = {knows, admit, NULL};
    struct node *n = a->node;
    bool loopback = job_is_local(&n->job);

    if (a->listener)
        return buf_str(&a->addresses);
    a->listener = listener_open(n->loop, n->key, &n->settings, loopback, &ops, a, err);
    if (!a->listener)
        return NULL;
    listener_format_addresses(a->listener, &a->addresses);
    return buf_str(&a->addresses);
}

bool admission_starved_since(const struct admission *a, uint64_t since)
{
    return a->listener && listener_starved_since(a->listener, since);
}

void admission_recheck(struct admission *a)
{
    listener_recheck(a->listener);
}
