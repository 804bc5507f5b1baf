/* The service for PMIx in a build without libpmix. With no server on offer, Open MPI would run each
 * rank as a job of its own and report no error. So the ranks may call, and the step is then ended.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/util/io.h"
#include "node/agent/mpi_bootstrap.h"
#include "step/pmi/mpi_server.h"
#include "step/pmix/pmix_service.h"

enum {
    CALLERS_MAX = 64,
    GREETING_MAX = 1024
};

struct pmix_caller {
    struct absent *absent;
    int fd;
    struct watch *watch;
};

struct absent {
    struct mpi_server *server;
    const struct mpi_server_setup *setup;
    int listener;
    struct watch *listening;
    struct pmix_caller callers[CALLERS_MAX];
    unsigned count;
};

/* Only a rank knows the step's name. */
static void on_greeting(void *arg, unsigned events)
{
    struct pmix_caller *c = arg;
    char name[MPI_BOOTSTRAP_NAME_MAX];
    char greeting[GREETING_MAX];
    ssize_t len = recv(c->fd, greeting, sizeof greeting, MSG_DONTWAIT);

    (void)events;
    watch_set(c->watch, 0);
    mpi_bootstrap_name(c->absent->setup->map->step, name);
    if (len > 0 && memmem(greeting, (size_t)len, name, strlen(name)))
        mpi_server_fail(c->absent->server,
                        "a rank needs PMIx, as Open MPI does, and this qtether was "
                        "built without libpmix; start it with mpirun");
}

static void on_caller(void *arg, unsigned events)
{
    struct absent *a = arg;
    struct pmix_caller *c = &a->callers[a->count];

    (void)events;
    *c = (struct pmix_caller){.absent = a, .fd = accept(a->listener, NULL, NULL)};
    if (c->fd < 0)
        return;
    c->watch = watch_new(a->setup->loop, c->fd, on_greeting, c);
    watch_set(c->watch, WATCH_READ);
    if (++a->count == CALLERS_MAX)
        watch_set(a->listening, 0);
}

static void *start(struct mpi_server *s, const struct mpi_server_setup *setup, struct error *err)
{
    struct absent *a = xcalloc(1, sizeof *a);

    (void)err;
    a->server = s;
    a->setup = setup;
    return a;
}

static void take_socket(void *self, unsigned rank, int listener)
{
    struct absent *a = self;

    (void)rank;
    io_set_nonblocking(listener);
    a->listener = listener;
    a->listening = watch_new(a->setup->loop, listener, on_caller, a);
    watch_set(a->listening, WATCH_READ);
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

const char *pmix_service_library(void)
{
    return NULL;
}

static void *create(struct step_helper *h)
{
    static const struct mpi_server_ops ops = {start, take_socket, release, NULL, stop, NULL};

    return mpi_server_create(h, &ops);
}

const struct step_service pmix_service = {
    .started_by = QT_MAP,
    .fd_kinds = 1U << HANDED_PMIX,
    .create = create,
    .take = mpi_server_take,
    .take_fd = mpi_server_take_fd,
    .destroy = mpi_server_destroy,
};
