#include "step/pmi/pmi_service.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/util/hashmap.h"
#include "lib/util/io.h"
#include "step/pmi/mpi_server.h"
#include "step/pmi/pmi_host.h"

struct pmi_socket {
    struct pmi *pmi;
    unsigned rank;
    int fd;
    struct watch *watch; /* NULL once the rank is listened to no more */
};

struct pmi {
    struct mpi_server *server;
    struct pmi_host *machine;
    struct loop *loop;
    struct hashmap sockets; /* by rank */
};

static struct pmi_socket *find_socket(const struct pmi *p, unsigned rank)
{
    return hashmap_get(&p->sockets, HASH_KEY(rank));
}

static void hang_up(struct pmi_socket *sock)
{
    watch_free(sock->watch);
    sock->watch = NULL;
}

static void refuse(struct pmi_socket *sock, struct error *err)
{
    error_prefix(err, "rank %u broke the PMI protocol", sock->rank);
    mpi_server_fail(sock->pmi->server, err->text);
    hang_up(sock);
}

/* Requests and replies take turns, so the socket always has room for an honest rank's. */
static void reply(void *arg, unsigned rank, const char *text, size_t len)
{
    struct pmi_socket *sock = find_socket(arg, rank);
    struct error err;

    if (!sock || !sock->watch)
        return;

    ssize_t sent = write(sock->fd, text, len);
    if (sent >= 0 ? (size_t)sent < len : errno == EAGAIN) {
        error_set(&err, "it does not read its replies");
        refuse(sock, &err);
    }
}

static void changed(void *arg, unsigned rank, qt_mpi_state state)
{
    mpi_server_changed(((struct pmi *)arg)->server, rank, state);
}

static void fence(void *arg, const char *data, size_t len)
{
    mpi_server_fence(((struct pmi *)arg)->server, data, len);
}

static void abort_step(void *arg, unsigned rank, int code)
{
    mpi_server_abort(((struct pmi *)arg)->server, rank, code);
}

static void on_reply(void *arg, const qt_reply *answer)
{
    struct pmi_socket *sock = arg;

    if (answer)
        pmi_host_answer(sock->pmi->machine, sock->rank, answer);
}

/* It is far from any limit. */
static void call(void *arg, const qt_call *request)
{
    struct pmi *p = arg;

    mpi_server_call(p->server, request, on_reply, find_socket(p, request->rank));
}

static void on_ready(void *arg, unsigned events)
{
    struct pmi_socket *sock = arg;
    char data[PMI1_LINE_MAX];
    struct error err;
    ssize_t len = read(sock->fd, data, sizeof data);

    (void)events;
    if (len > 0 && pmi_host_receive(sock->pmi->machine, sock->rank, data, (size_t)len, &err) < 0)
        refuse(sock, &err);
    else if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        hang_up(sock);
}

static void *start(struct mpi_server *s, const struct mpi_server_setup *setup, struct error *err)
{
    static const struct pmi_host_ops ops = {reply, changed, fence, abort_step, call};
    struct pmi *p = xcalloc(1, sizeof *p);

    (void)err;
    *p = (struct pmi){.server = s, .loop = setup->loop};
    p->machine = pmi_host_create(setup->map, setup->host, &ops, p);
    return p;
}

static void take_socket(void *self, unsigned rank, int fd)
{
    struct pmi *p = self;
    struct pmi_socket *sock = xcalloc(1, sizeof *sock);

    *sock = (struct pmi_socket){.pmi = p, .rank = rank, .fd = fd};
    io_set_nonblocking(fd);
    sock->watch = watch_new(p->loop, fd, on_ready, sock);
    watch_set(sock->watch, WATCH_READ);
    hashmap_put(&p->sockets, HASH_KEY(rank), sock);
}

static void release(void *self, struct buf *data)
{
    struct pmi *p = self;

    pmi_host_release(p->machine, data->data, data->len);
}

static void drain(void *self, unsigned rank)
{
    struct pmi_socket *sock = find_socket(self, rank);

    if (sock && sock->watch)
        on_ready(sock, WATCH_READ);
}

static void stop(void *self)
{
    struct pmi *p = self;
    struct pmi_socket *sock;

    HASHMAP_FOREACH (sock, &p->sockets) {
        hang_up(sock);
        free(sock);
    }
    pmi_host_destroy(p->machine);
    hashmap_free(&p->sockets);
    free(p);
}

static void *create(struct step_helper *h)
{
    static const struct mpi_server_ops ops = {start, take_socket, release, drain, stop, NULL};

    return mpi_server_create(h, &ops);
}

const struct step_service pmi_service = {
    .started_by = QT_MAP,
    .fd_kinds = 1U << HANDED_PMI,
    .create = create,
    .take = mpi_server_take,
    .take_fd = mpi_server_take_fd,
    .destroy = mpi_server_destroy,
};
