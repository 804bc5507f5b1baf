#include "step/pmi/mpi_server.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/fdlimit.h"

struct server {
    struct helper helper;
    const struct server_ops *ops;
    void *self;
    qt_step_msg map;
    struct server_setup setup;
    struct buf gathered; /* qtether run bounds it */

    pthread_mutex_t lock; /* for our stdout and the states */
    qt_mpi_state *states;
};

static unsigned step_size(const struct server *s)
{
    return s->setup.map->host_of_rank.host_of_rank_len;
}

void server_changed(struct server *s, unsigned rank, qt_mpi_state state)
{
    if (rank >= step_size(s))
        return;
    pthread_mutex_lock(&s->lock);
    s->states[rank] = state;
    if (state == QT_MPI_JOINED)
        helper_send(&s->helper, (qt_content){QT_JOINED, {.rank = rank}});
    pthread_mutex_unlock(&s->lock);
}

void server_fence(struct server *s, const char *data, size_t len)
{
    pthread_mutex_lock(&s->lock);
    for (size_t at = 0; at < len; at += QT_DATA_MAX) {
        qt_data piece = {MIN(len - at, QT_DATA_MAX), (char *)data + at};

        helper_send(&s->helper, (qt_content){QT_FENCE_DATA, {.data = piece}});
    }
    helper_send(&s->helper, (qt_content){.type = QT_FENCE});
    pthread_mutex_unlock(&s->lock);
}

void server_abort(struct server *s, unsigned rank, int code)
{
    pthread_mutex_lock(&s->lock);
    helper_send(&s->helper, (qt_content){QT_ABORT, {.abort = {rank, code}}});
    pthread_mutex_unlock(&s->lock);
}

void server_fail(struct server *s, const char *text)
{
    pthread_mutex_lock(&s->lock);
    helper_fail(&s->helper, CAUSE_UNKNOWN, "%s", text);
    pthread_mutex_unlock(&s->lock);
}

static void give_verdict(struct server *s, unsigned rank)
{
    if (s->ops->drain)
        s->ops->drain(s->self, rank);
    pthread_mutex_lock(&s->lock);
    helper_send(&s->helper, (qt_content){QT_VERDICT, {.verdict = {rank, s->states[rank]}}});
    pthread_mutex_unlock(&s->lock);
}

static void start(struct server *s, qt_step_msg *step_msg)
{
    const qt_map *map = &CONTENT(&s->map).map;
    struct error err;

    s->map = *step_msg;
    *step_msg = (qt_step_msg){0};
    s->setup.map = map;
    s->states = xcalloc(step_size(s), sizeof *s->states);
    while (s->setup.host < map->hosts.hosts_len &&
           map->hosts.hosts_val[s->setup.host].node != s->helper.node)
        s->setup.host++;
    if (s->setup.host == map->hosts.hosts_len)
        server_fail(s, "this host is not in the step's map");
    else if (!s->setup.sockets)
        server_fail(s, "the MPI server did not get its ranks' sockets");
    else if (!(s->self = s->ops->start(s, &s->setup, &err)))
        server_fail(s, err.text);
}

static void take(void *arg, qt_step_msg *step_msg)
{
    struct server *s = arg;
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
}

static void on_input(void *arg, unsigned events)
{
    struct server *s = arg;

    (void)events;
    if (!helper_read(&s->helper, take, s))
        loop_stop(s->setup.loop);
}

static void on_signal(void *loop, int sig)
{
    (void)sig;
    loop_stop(loop);
}

int server_main(int argc, char **argv, const struct server_ops *ops)
{
    struct server s = {.ops = ops, .lock = PTHREAD_MUTEX_INITIALIZER};

    if (!helper_init(&s.helper, argc, argv))
        return EXIT_USAGE;
    fdlimit_raise(); /* each rank takes up to three descriptors */

    struct mpi_bootstrap_socket *sockets =
        mpi_bootstrap_take(MPI_BOOTSTRAP_SPAWN_FD, &s.setup.socket_count);
    struct loop *loop = loop_new();
    struct watch *input = watch_new(loop, STDIN_FILENO, on_input, &s);

    s.setup.loop = loop;
    s.setup.sockets = sockets;
    watch_set(input, WATCH_READ);
    loop_on_signal(loop, SIGTERM, on_signal, loop);
    loop_on_signal(loop, SIGHUP, on_signal, loop);
    loop_run(loop);
    if (s.self)
        ops->stop(s.self);
    watch_free(input);
    loop_free(loop);
    wire_free_step_msg(&s.map);
    buf_free(&s.gathered);
    buf_free(&s.helper.in);
    free(s.states);
    free(sockets);
    return 0;
}
