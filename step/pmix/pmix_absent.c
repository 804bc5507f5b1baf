/* qtether-pmix in a build without libpmix. With no server on offer, Open MPI would run each rank as
 * a job of its own and report no error. So the ranks may call, and the step is then ended. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/util/io.h"
#include "step/pmi/mpi_server.h"

enum {
    CALLERS_MAX = 64,
    GREETING_MAX = 1024
};

struct caller {
    struct absent *absent;
    int fd;
    struct watch *watch;
};

struct absent {
    struct server *server;
    const struct server_setup *setup;
    struct watch *listening;
    struct caller callers[CALLERS_MAX];
    unsigned count;
};

/* Only a rank knows the step's name. */
static void on_greeting(void *arg, unsigned events)
{
    struct caller *c = arg;
    char name[MPI_BOOTSTRAP_NAME_MAX];
    char greeting[GREETING_MAX];
    ssize_t len = recv(c->fd, greeting, sizeof greeting, MSG_DONTWAIT);

    (void)events;
    watch_set(c->watch, 0);
    mpi_bootstrap_name(c->absent->setup->map->step, name);
    if (len > 0 && memmem(greeting, (size_t)len, name, strlen(name)))
        server_fail(c->absent->server, "a rank needs PMIx, as Open MPI does, and this qtether was "
                                       "built without libpmix; start it with mpirun");
}

static void on_caller(void *arg, unsigned events)
{
    struct absent *a = arg;
    struct caller *c = &a->callers[a->count];

    (void)events;
    *c = (struct caller){.absent = a, .fd = accept(a->setup->sockets[0].fd, NULL, NULL)};
    if (c->fd < 0)
        return;
    c->watch = watch_new(a->setup->loop, c->fd, on_greeting, c);
    watch_set(c->watch, WATCH_READ);
    if (++a->count == CALLERS_MAX)
        watch_set(a->listening, 0);
}

static void *start(struct server *s, const struct server_setup *setup, struct error *err)
{
    struct absent *a = xcalloc(1, sizeof *a);

    (void)err;
    a->server = s;
    a->setup = setup;
    if (setup->socket_count) {
        io_set_nonblocking(setup->sockets[0].fd);
        a->listening = watch_new(setup->loop, setup->sockets[0].fd, on_caller, a);
        watch_set(a->listening, WATCH_READ);
    }
    return a;
}

static void release(void *self, struct buf *data)
{
    (void)self, (void)data;
}

static void stop(void *self)
{
    struct absent *a = self;

    for (unsigned i = 0; i < a->count; i++)
        watch_free(a->callers[i].watch);
    watch_free(a->listening);
    free(a);
}

int main(int argc, char **argv)
{
    return server_main(argc, argv, &(struct server_ops){start, release, NULL, stop});
}
