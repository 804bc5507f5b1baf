/* qtether-pmi: PMI-1 for one step on one host, on the sockets that the agent made. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "step/pmi/mpi_server.h"
#include "step/pmi/pmi1.h"

struct line {
    struct pmi *pmi;
    unsigned rank;
    int fd;
    struct watch *watch; /* NULL once the rank is listened to no more */
};

struct pmi {
    struct server *server;
    struct pmi1 *machine;
    struct line *lines;
    size_t count;
};

static struct line *find_line(const struct pmi *p, unsigned rank)
{
    for (size_t i = 0; i < p->count; i++)
        if (p->lines[i].rank == rank)
            return &p->lines[i];
    return NULL;
}

static void hang_up(struct line *line)
{
    watch_free(line->watch);
    line->watch = NULL;
}

static void refuse(struct line *line, struct error *err)
{
    error_prefix(err, "rank %u broke the PMI protocol", line->rank);
    server_fail(line->pmi->server, err->text);
    hang_up(line);
}

/* Requests and replies take turns, so the socket always has room for an honest rank's. */
static void reply(void *arg, unsigned rank, const char *text, size_t len)
{
    struct line *line = find_line(arg, rank);
    struct error err;

    if (!line || !line->watch)
        return;

    ssize_t sent = send(line->fd, text, len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0 ? (size_t)sent < len : errno == EAGAIN) {
        error_set(&err, "it does not read its replies");
        refuse(line, &err);
    }
}

static void changed(void *arg, unsigned rank, qt_mpi_state state)
{
    server_changed(((struct pmi *)arg)->server, rank, state);
}

static void fence(void *arg, const char *data, size_t len)
{
    server_fence(((struct pmi *)arg)->server, data, len);
}

static void abort_step(void *arg, unsigned rank, int code)
{
    server_abort(((struct pmi *)arg)->server, rank, code);
}

static void on_ready(void *arg, unsigned events)
{
    struct line *line = arg;
    char data[PMI1_LINE_MAX];
    struct error err;
    ssize_t len = recv(line->fd, data, sizeof data, MSG_DONTWAIT);

    (void)events;
    if (len > 0 && pmi1_receive(line->pmi->machine, line->rank, data, (size_t)len, &err) < 0)
        refuse(line, &err);
    else if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        hang_up(line);
}

static void *start(struct server *s, const struct server_setup *setup, struct error *err)
{
    static const struct pmi1_ops ops = {reply, changed, fence, abort_step};
    struct pmi *p = xcalloc(1, sizeof *p);

    (void)err;
    *p = (struct pmi){.server = s, .count = setup->socket_count};
    p->machine = pmi1_create(setup->map, setup->host, &ops, p);
    p->lines = xcalloc(p->count + 1, sizeof *p->lines);
    for (size_t i = 0; i < p->count; i++) {
        struct line *line = &p->lines[i];

        *line = (struct line){.pmi = p, .rank = setup->sockets[i].rank, .fd = setup->sockets[i].fd};
        line->watch = watch_new(setup->loop, line->fd, on_ready, line);
        watch_set(line->watch, WATCH_READ);
    }
    return p;
}

static void release(void *self, struct buf *data)
{
    struct pmi *p = self;

    pmi1_release(p->machine, data->data, data->len);
}

static void drain(void *self, unsigned rank)
{
    struct line *line = find_line(self, rank);

    if (line && line->watch)
        on_ready(line, WATCH_READ);
}

static void stop(void *self)
{
    struct pmi *p = self;

    for (size_t i = 0; i < p->count; i++)
        hang_up(&p->lines[i]);
    pmi1_destroy(p->machine);
    free(p->lines);
    free(p);
}

int main(int argc, char **argv)
{
    return server_main(argc, argv, &(struct server_ops){start, release, drain, stop});
}
