#include "node/common/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/client/rendezvous.h"
#include "lib/tree/nodeset.h"
#include "lib/util/hashmap.h"
#include "node/common/requests.h"

enum {
    UNREAD_MAX = 512 * 1024 * 1024, /* only a client that grants credit and never reads gets here */
    SEND_BUFFER = 512 * 1024,       /* so that bulk output seldom has to wait in our memory */
    NO_FDS_PAUSE_MS = 20,
};

struct relay_client {
    LIST_ENTRY(relay_client) in_all;
    struct relay *relay;
    unsigned id;
    pid_t pid;
    struct conn *conn;
    struct nodeset *used; /* the nodes that it has sent to; NULL until it has attached */
    bool in_job, awaits_end, overrun;
    bool only_looks; /* root, who may ask for the status */
};

struct relay {
    struct node *node;
    struct requests *requests;
    int listener;
    struct watch *watch;
    struct timer *pause, *cull, *expiry;
    unsigned last_id;
    struct hashmap by_id;
    LIST_HEAD(, relay_client) all; /* newest first */
};

/* Returns its connection, which stays open. */
static struct conn *release(struct relay_client *c)
{
    struct conn *conn = c->conn;

    hashmap_remove(&c->relay->by_id, HASH_KEY(c->id));
    LIST_REMOVE(c, in_all);
    free(c->used);
    free(c);
    return conn;
}

static void hang_up(struct relay_client *c)
{
    if (c->used)
        NODESET_FOREACH (node, c->used)
            requests_client_gone(c->relay->requests, node, c->id);
    conn_free(release(c));
}

static void put_output(struct conn *conn, const qt_msg *msg)
{
    const qt_data *data = &BODY(msg).output.data;

    wire_put_output_head(conn_out(conn), msg);
    conn_write(conn, data->qt_data_val, data->qt_data_len);
    wire_put_padding(conn_out(conn), data->qt_data_len);
}

static void deliver(struct relay_client *c, const qt_msg *msg)
{
    c->overrun |= conn_queued(c->conn) > UNREAD_MAX;
    if (c->overrun)
        timer_soon(c->relay->cull);
    else if (msg->body.type == QT_OUTPUT)
        put_output(c->conn, msg);
    else
        wire_put_msg(conn_out(c->conn), msg);
}

/* On a turn of its own, since a client may be in the middle of being read. */
static void cull(void *arg)
{
    struct relay *r = arg;

    for (struct relay_client *c = LIST_FIRST(&r->all), *next; c; c = next) {
        next = LIST_NEXT(c, in_all);
        if (c->overrun || (r->node->ending && c->used && !c->awaits_end))
            hang_up(c);
    }
}

void relay_end(struct relay *r)
{
    timer_soon(r->cull);
}

static void to_one(void *arg, const qt_msg *msg)
{
    struct relay *r = arg;
    struct relay_client *c = hashmap_get(&r->by_id, HASH_KEY(msg->client));

    if (c)
        deliver(c, msg);
}

static void to_users(void *arg, const qt_msg *msg)
{
    struct relay *r = arg;
    struct relay_client *c;

    LIST_FOREACH (c, &r->all, in_all)
        if (c->used && nodeset_has(c->used, msg->node))
            deliver(c, msg);
}

static void to_node(void *arg, const qt_msg *msg)
{
    tree_send(((struct relay *)arg)->node->tree, msg);
}

static size_t backlog(void *arg, unsigned node)
{
    return tree_backlog(((struct relay *)arg)->node->tree, node);
}

static void forget(void *arg, unsigned node)
{
    tree_forget(((struct relay *)arg)->node->tree, node);
}

static bool has_way_up(void *arg)
{
    return tree_has_way_up(((struct relay *)arg)->node->tree);
}

static void expire_requests(void *arg)
{
    struct relay *r = arg;

    requests_expire(r->requests, loop_now(r->node->loop));
    timer_at(r->expiry, requests_due(r->requests));
}

void relay_suspend(struct relay *r, bool suspended)
{
    requests_suspend(r->requests, suspended, loop_now(r->node->loop));
    timer_at(r->expiry, requests_due(r->requests));
}

static bool pass_on(struct relay *r, const qt_msg *msg)
{
    uint64_t was_due = requests_due(r->requests);
    bool taken = requests_send(r->requests, msg, loop_now(r->node->loop));

    if (requests_due(r->requests) < was_due)
        timer_at(r->expiry, requests_due(r->requests));
    return taken;
}

void relay_answer(struct relay *r, const qt_msg *msg)
{
    requests_answered(r->requests, msg);
    to_one(r, msg);
}

void relay_news(struct relay *r, const qt_host_news *news)
{
    requests_news(r->requests, news);
}

unsigned relay_client_in_job(const struct relay *r)
{
    const struct relay_client *c;

    LIST_FOREACH (c, &r->all, in_all)
        if (c->in_job)
            return c->id;
    return 0;
}

/* This and take() return whether C is still there. */
static bool attach(struct relay_client *c, const qt_attach *request)
{
    struct node *n = c->relay->node;
    qt_attached answer = {QT_PROTOCOL, n->id == QT_LEADER ? QT_MASTER : n->id, n->host};

    if (request->role == QT_ROLE_KEEPER && n->role->keeper_output) {
        n->role->keeper_output(n, release(c));
        return false;
    }
    c->used = nodeset_new(n->hosts + 1);
    c->in_job = request->role == QT_ROLE_IN_JOB && request->protocol == QT_PROTOCOL;
    deliver(c, &(qt_msg){.node = n->id, .body = {QT_ATTACHED, {.attached = answer}}});
    if (c->in_job && n->role->client_in_job && !n->ending)
        n->role->client_in_job(n, c->pid);
    return true;
}

static bool is_a_look(const qt_msg *msg)
{
    return msg->body.type == QT_ASK_STATUS ||
           (msg->body.type == QT_ATTACH && BODY(msg).attach.role == QT_ROLE_OUTSIDE);
}

static bool take(struct relay_client *c, qt_msg *msg)
{
    struct node *n = c->relay->node;

    if (c->only_looks && !is_a_look(msg)) {
        hang_up(c);
        return false;
    }
    if (!c->used && msg->body.type == QT_ATTACH)
        return attach(c, &BODY(msg).attach);
    c->awaits_end |= msg->body.type == QT_END_JOB;
    if (!c->used || msg->node > n->hosts || (n->ending && !c->awaits_end)) {
        hang_up(c);
        return false;
    }
    msg->client = c->id;
    msg->answer = false;
    nodeset_add(c->used, msg->node);
    if (pass_on(c->relay, msg))
        return true;
    hang_up(c);
    return false;
}

static void on_input(void *arg, struct conn *conn)
{
    enum wire_result result;
    qt_msg msg;

    while ((result = wire_take_msg(conn_in(conn), &msg)) == WIRE_OK) {
        bool alive = take(arg, &msg);

        wire_free_msg(&msg);
        if (!alive)
            return;
    }
    if (result == WIRE_BAD)
        hang_up(arg);
}

static void on_closed(void *arg, struct conn *conn, int errnum)
{
    (void)conn, (void)errnum;
    hang_up(arg);
}

/* MARK is 0 or QT_GUEST. */
static struct relay_client *add_client(struct relay *r, int fd, unsigned mark)
{
    static const struct conn_ops ops = {NULL, on_input, NULL, on_closed};
    struct relay_client *c = xcalloc(1, sizeof *c);

    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
    r->last_id = r->last_id % (QT_GUEST - 1) + 1;
    *c = (struct relay_client){.relay = r, .id = r->last_id | mark};
    c->conn = conn_plain(r->node->loop, fd, &ops, c);
    hashmap_put(&r->by_id, HASH_KEY(c->id), c);
    LIST_INSERT_HEAD(&r->all, c, in_all);
    return c;
}

void relay_adopt_guest(struct relay *r, int fd)
{
    add_client(r, fd, QT_GUEST);
}

static void on_caller(void *arg, unsigned events)
{
    struct relay *r = arg;
    pid_t pid;
    bool only_looks;
    int fd = rendezvous_accept(r->listener, &pid, &only_looks);

    (void)events;
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
            watch_set(r->watch, 0);
            timer_in(r->pause, NO_FDS_PAUSE_MS);
        }
        return;
    }

    struct relay_client *c = add_client(r, fd, 0);
    c->pid = pid;
    c->only_looks = only_looks;
}

static void resume(void *arg)
{
    watch_set(((struct relay *)arg)->watch, WATCH_READ);
}

struct relay *relay_new(struct node *n, int listener)
{
    static const struct requests_ops ops = {to_one, to_users, to_node, backlog, forget, has_way_up};
    struct requests_config config = {n->id, n->hosts, n->settings.launch_timeout, n->host,
                                     n->job.id};
    struct relay *r = xcalloc(1, sizeof *r);

    r->node = n;
    r->listener = listener;
    r->requests = requests_new(&config, &ops, r);
    r->expiry = timer_new(n->loop, expire_requests, r);
    r->pause = timer_new(n->loop, resume, r);
    r->cull = timer_new(n->loop, cull, r);
    if (listener >= 0) {
        r->watch = watch_new(n->loop, listener, on_caller, r);
        resume(r);
    }
    return r;
}

void relay_free(struct relay *r)
{
    if (!r)
        return;
    watch_free(r->watch);
    if (r->listener >= 0)
        close(r->listener);
    for (struct relay_client *c = LIST_FIRST(&r->all), *next; c; c = next) {
        next = LIST_NEXT(c, in_all);
        conn_free(release(c));
    }
    hashmap_free(&r->by_id);
    requests_free(r->requests);
    timer_free(r->pause);
    timer_free(r->cull);
    timer_free(r->expiry);
    free(r);
}
