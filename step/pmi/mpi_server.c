#include "step/pmi/mpi_server.h"

#include <pthread.h>
#include <stdlib.h>

#include "lib/util/hashmap.h"

enum {
    OPEN_CALLS_MAX = 1 << 20
};

struct open_call {
    void (*replied)(void *arg, const qt_reply *reply);
    void *arg;
};

struct mpi_server {
    struct step_helper *helper;
    const struct mpi_server_ops *ops;
    void *self;
    qt_step_msg map;
    struct mpi_server_setup setup;
    struct buf gathered; /* qtether run bounds it */

    _Atomic qt_mpi_state *states;

    pthread_mutex_t lock; /* for these two */
    struct hashmap calls; /* by id */
    unsigned last_call;
};

static unsigned step_size(const struct mpi_server *s)
{
    return s->setup.map->host_of_rank.host_of_rank_len;
}

void mpi_server_changed(struct mpi_server *s, unsigned rank, qt_mpi_state state)
{
    if (rank >= step_size(s))
        return;
    s->states[rank] = state;
    if (state == QT_MPI_JOINED)
        step_helper_send(s->helper, (qt_step_content){QT_JOINED, {.rank = rank}});
}

void mpi_server_fence(struct mpi_server *s, const char *data, size_t len)
{
    for (size_t at = 0; at < len; at += QT_DATA_MAX) {
        qt_data piece = {MIN(len - at, QT_DATA_MAX), (char *)data + at};

        step_helper_send(s->helper, (qt_step_content){QT_FENCE_DATA, {.data = piece}});
    }
    step_helper_send(s->helper, (qt_step_content){.type = QT_FENCE});
}

void mpi_server_abort(struct mpi_server *s, unsigned rank, int code)
{
    step_helper_send(s->helper, (qt_step_content){QT_ABORT, {.abort = {rank, code}}});
}

void mpi_server_fail(struct mpi_server *s, const char *text)
{
    struct report r;

    report_init(&r, CAUSE_UNKNOWN, step_helper_host(s->helper), "%s", text);
    step_helper_fail(s->helper, &r);
}

void mpi_server_reply(struct mpi_server *s, const qt_reply *reply)
{
    step_helper_send(s->helper, (qt_step_content){QT_REPLY, {.reply = *reply}});
}

static struct open_call *take_call(struct mpi_server *s, unsigned id)
{
    pthread_mutex_lock(&s->lock);

    struct open_call *open = hashmap_remove(&s->calls, HASH_KEY(id));
    pthread_mutex_unlock(&s->lock);
    return open;
}

bool mpi_server_call(struct mpi_server *s, const qt_call *call,
                     void (*replied)(void *arg, const qt_reply *reply), void *arg)
{
    qt_step_content content = {QT_CALL, {.call = *call}};
    struct open_call *open = xcalloc(1, sizeof *open);

    *open = (struct open_call){replied, arg};
    pthread_mutex_lock(&s->lock);

    unsigned id = content.qt_step_content_u.call.id = ++s->last_call;
    bool has_room = s->calls.count < OPEN_CALLS_MAX;
    hashmap_put(&s->calls, HASH_KEY(id), open);
    pthread_mutex_unlock(&s->lock);
    if (has_room && step_helper_send(s->helper, content))
        return true;
    free(take_call(s, id));
    return false;
}

static void end_call(struct open_call *open, const qt_reply *reply)
{
    if (open)
        open->replied(open->arg, reply);
    free(open);
}

static void give_verdict(struct mpi_server *s, unsigned rank)
{
    if (s->ops->drain)
        s->ops->drain(s->self, rank);
    step_helper_send(s->helper,
                     (qt_step_content){QT_VERDICT, {.verdict = {rank, s->states[rank]}}});
}

static void start(struct mpi_server *s, qt_step_msg *step_msg)
{
    const qt_map *map = &CONTENT(&s->map).map;
    struct error err;

    s->map = *step_msg;
    *step_msg = (qt_step_msg){0};
    s->setup.map = map;
    s->states = xcalloc(step_size(s), sizeof *s->states);
    while (s->setup.host < map->hosts.hosts_len &&
           map->hosts.hosts_val[s->setup.host].node != step_helper_node(s->helper))
        s->setup.host++;
    if (s->setup.host == map->hosts.hosts_len)
        mpi_server_fail(s, "this host is not in the step's map");
    else if (!(s->self = s->ops->start(s, &s->setup, &err)))
        mpi_server_fail(s, err.text);
}

void mpi_server_take(void *server, qt_step_msg *step_msg)
{
    struct mpi_server *s = server;
    qt_step_msg_type type = step_msg->content.type;

    if (type == QT_MAP && !s->setup.map)
        start(s, step_msg);
    if (!s->self)
        return;
    if (type == QT_FENCE_DATA)
        buf_add(&s->gathered, CONTENT(step_msg).data.qt_data_val,
                CONTENT(step_msg).data.qt_data_len);
    if (type == QT_FENCE) {
        s->ops->release(s->self, &s->gathered);
        buf_free(&s->gathered);
    }
    if (type == QT_RANK_ENDED && CONTENT(step_msg).rank < step_size(s))
        give_verdict(s, CONTENT(step_msg).rank);
    if (type == QT_REPLY)
        end_call(take_call(s, CONTENT(step_msg).reply.id), &CONTENT(step_msg).reply);
    if ((type == QT_CALL || type == QT_OTHER_WORLD || type == QT_WORLD_GONE) && s->ops->take_other)
        s->ops->take_other(s->self, &step_msg->content);
}

void mpi_server_take_fd(void *server, const struct handed_fd *handed)
{
    struct mpi_server *s = server;

    if (s->self)
        s->ops->take_socket(s->self, handed->rank, handed->fd);
}

struct mpi_server *mpi_server_create(struct step_helper *h, const struct mpi_server_ops *ops)
{
    struct mpi_server *s = xcalloc(1, sizeof *s);

    *s = (struct mpi_server){.helper = h, .ops = ops, .setup.loop = step_helper_loop(h)};
    pthread_mutex_init(&s->lock, NULL);
    return s;
}

void mpi_server_destroy(void *server)
{
    struct mpi_server *s = server;
    struct open_call *open;

    if (s->self)
        s->ops->stop(s->self);
    HASHMAP_FOREACH (open, &s->calls)
        end_call(open, NULL);
    hashmap_free(&s->calls);
    wire_free_step_msg(&s->map);
    buf_free(&s->gathered);
    free((void *)s->states);
    free(s);
}
