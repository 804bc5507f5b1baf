#include "node/agent/agent_steps.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/io.h"
#include "node/agent/handover.h"
#include "node/agent/mpi_bootstrap.h"

/* Our end of a rank's PMI socket, or the step's listener for PMIx. */
struct mpi_socket {
    LIST_ENTRY(mpi_socket) entry;
    struct agent_step *step;
    struct handed_fd is;
    struct watch *watch;
};

/* The way to a helper. */
struct handover_queue {
    struct agent_step *step;
    int fd; /* -1: there is no helper */
    struct watch *watch;
    struct buf unsent; /* struct handed_fd, at most five for each rank */
};

struct agent_step {
    LIST_ENTRY(agent_step) entry;
    struct node *node;
    struct asker owner; /* of its ranks; until there are any, of its helper */
    uint64_t id;
    unsigned pmix_port;
    unsigned wanted; /* the QT_MPI_ bits that the owner was told of */
    LIST_HEAD(, mpi_socket) sockets;
    struct handover_queue helper, pmix_helper;
    unsigned rank, streams_to_files; /* of the rank that is being started */
};

struct steps {
    struct node *node;
    LIST_HEAD(, agent_step) steps;
};

static void drop_unsent(struct handover_queue *q, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(((struct handed_fd *)(void *)q->unsent.data)[i].fd);
    buf_drop(&q->unsent, count * sizeof(struct handed_fd));
}

static void close_queue(struct handover_queue *q)
{
    drop_unsent(q, q->unsent.len / sizeof(struct handed_fd));
    buf_free(&q->unsent);
    watch_free(q->watch);
    q->watch = NULL;
    io_close(&q->fd);
}

/* A client may spawn without end, so its steps cannot all be kept until it is gone. */
static void forget_if_over(struct agent_step *step)
{
    if (step->helper.fd >= 0 || step->pmix_helper.fd >= 0 || !LIST_EMPTY(&step->sockets))
        return;
    LIST_REMOVE(step, entry);
    free(step);
}

static void send_queue(struct handover_queue *q)
{
    ssize_t sent = 0;

    while (q->unsent.len && (sent = handover_send(q->fd, (void *)q->unsent.data,
                                                  q->unsent.len / sizeof(struct handed_fd))) > 0)
        drop_unsent(q, (size_t)sent);
    if (sent < 0 && errno != EAGAIN)
        close_queue(q);
    else if (q->watch)
        watch_set(q->watch, WATCH_READ | (q->unsent.len ? WATCH_WRITE : 0));
}

/* A helper writes nothing, so what can be read is its end. */
static void on_queue_ready(void *arg, unsigned events)
{
    struct handover_queue *q = arg;

    if (events & WATCH_READ) {
        close_queue(q);
        forget_if_over(q->step);
    } else {
        send_queue(q);
    }
}

/* Takes over FD. Returns 0, or errno if FD is -1. */
static int enqueue(struct handover_queue *q, enum handed_kind kind, unsigned rank, int fd)
{
    if (fd < 0)
        return errno;
    buf_add(&q->unsent, &(struct handed_fd){kind, rank, fd}, sizeof(struct handed_fd));
    return 0;
}

static int copy_of(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* Returns the descriptor. */
static int release_socket(struct mpi_socket *s)
{
    int fd = s->is.fd;

    LIST_REMOVE(s, entry);
    watch_free(s->watch);
    free(s);
    return fd;
}

/* What a rank has sent stays in the socket, for the server to read. */
static void on_call(void *arg, unsigned events)
{
    struct mpi_socket *s = arg;
    struct agent_step *step = s->step;
    unsigned mpi = s->is.kind == HANDED_PMI ? QT_MPI_PMI : QT_MPI_PMIX;
    int waiting = 0;

    (void)events;
    if (mpi == QT_MPI_PMI && (ioctl(s->is.fd, FIONREAD, &waiting) < 0 || !waiting)) {
        close(release_socket(s));
        return;
    }
    if (mpi == QT_MPI_PMI && step->helper.fd >= 0) /* which has a copy */
        close(release_socket(s));
    else
        watch_set(s->watch, 0);
    if (!(step->wanted & mpi))
        node_answer(step->node, &step->owner, (qt_body){QT_MPI_WANTED, {.mpi = mpi}});
    step->wanted |= mpi;
}

static void watch_socket(struct agent_step *step, struct handed_fd is)
{
    struct mpi_socket *s = xcalloc(1, sizeof *s);

    *s = (struct mpi_socket){.step = step, .is = is};
    s->watch = watch_new(step->node->loop, is.fd, on_call, s);
    watch_set(s->watch, WATCH_READ);
    LIST_INSERT_HEAD(&step->sockets, s, entry);
}

static int listen_for_pmix(struct agent_step *step)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &len) < 0) {
        int errnum = errno;

        io_close(&fd);
        return errnum;
    }
    step->pmix_port = ntohs(address.sin_port);
    watch_socket(step, (struct handed_fd){HANDED_PMIX, 0, fd});
    return 0;
}

static struct agent_step *join_step(struct steps *all, uint64_t id, const struct asker *owner)
{
    struct agent_step *step;

    LIST_FOREACH (step, &all->steps, entry)
        if (step->id == id)
            return step;
    step = xcalloc(1, sizeof *step);
    *step = (struct agent_step){
        .node = all->node, .owner = *owner, .id = id, .helper.fd = -1, .pmix_helper.fd = -1};
    LIST_INSERT_HEAD(&all->steps, step, entry);
    return step;
}

/* A helper may have been launched by another host's, whose loss must not cut the output of the
 * ranks here. It ends by itself once its input has, and nothing is left for it to write. */
static int prepare_helper(struct agent_step *step, unsigned mpi, struct task_spec *spec)
{
    struct handover_queue *q = mpi == QT_MPI_PMIX ? &step->pmix_helper : &step->helper;
    enum handed_kind kind = mpi == QT_MPI_PMIX ? HANDED_PMIX : HANDED_PMI;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return errno;
    close_queue(q);
    q->step = step;
    q->fd = ends[0];
    q->watch = watch_new(step->node->loop, q->fd, on_queue_ready, q);
    for (struct mpi_socket *s = LIST_FIRST(&step->sockets), *next; s; s = next) {
        unsigned rank = s->is.rank;

        next = LIST_NEXT(s, entry);
        if (s->is.kind == kind)
            enqueue(q, kind, rank, release_socket(s));
    }
    send_queue(q);
    spec->extra_fd = ends[1];
    spec->outlives_owner = true;
    return 0;
}

static int open_mpi_sockets(struct agent_step *step, const qt_step *asked, struct task_spec *spec)
{
    int errnum = asked->mpi & QT_MPI_PMIX && !step->pmix_port ? listen_for_pmix(step) : 0;
    int ends[2];

    if (errnum || !(asked->mpi & QT_MPI_PMI))
        return errnum;
    errnum = mpi_bootstrap_connect(asked->reusable_pmi, ends);
    if (errnum)
        return errnum;
    watch_socket(step, (struct handed_fd){HANDED_PMI, step->rank, ends[0]});
    spec->extra_fd = ends[1];
    spec->extra_fd_at = MPI_BOOTSTRAP_PMI_FD;
    if (step->helper.fd < 0)
        return 0;
    errnum = enqueue(&step->helper, HANDED_PMI, step->rank, copy_of(ends[0]));
    send_queue(&step->helper);
    return errnum;
}

static int divert_to_helper(void *arg, int fds[3])
{
    struct agent_step *step = arg;
    struct handover_queue *q = &step->helper;
    int errnum = q->fd < 0 ? EPIPE : 0;

    for (unsigned i = 0; i < 2 && !errnum; i++)
        errnum = enqueue(q, HANDED_AGENT_STDOUT + i, step->rank, copy_of(fds[i + 1]));
    for (unsigned i = 0; i < 2 && !errnum; i++) {
        int ends[2];

        if (!(step->streams_to_files >> i & 1))
            continue;
        errnum = enqueue(q, HANDED_STDOUT + i, step->rank, pipe2(ends, O_CLOEXEC) ? -1 : ends[0]);
        if (!errnum) {
            close(fds[i + 1]);
            fds[i + 1] = ends[1];
        }
    }
    send_queue(q);
    return errnum;
}

static int prepare(struct steps *all, const qt_step *step, unsigned index, char *const *given,
                   struct task_spec *spec, struct strv *variables)
{
    if (!step->ranks.ranks_len)
        return prepare_helper(join_step(all, step->id, &spec->owner), step->mpi, spec);
    if (index >= step->ranks.ranks_len)
        return EINVAL;

    struct agent_step *ours = join_step(all, step->id, &spec->owner);

    ours->owner = spec->owner;
    ours->rank = step->ranks.ranks_val[index];
    ours->streams_to_files = step->streams_to_files;
    spec->divert = step->streams_to_files ? divert_to_helper : NULL;
    spec->divert_arg = ours;
    spec->mark = lineage_part_of_mark(step->mark, ours->rank);

    int errnum = open_mpi_sockets(ours, step, spec);
    struct mpi_offer offer = {
        step->id, step->size, all->node->host, step->mpi, ours->pmix_port, given,
    };
    mpi_bootstrap_variables(&offer, ours->rank, variables);
    return errnum;
}

bool steps_prepare(struct steps *all, const qt_step *step, unsigned index, char *const *given,
                   struct task_spec *spec, struct strv *variables)
{
    int errnum = prepare(all, step, index, given, spec, variables);
    struct report r;

    if (!errnum)
        return true;
    report_sys(&r, cause_of_errno(errnum), all->node->host, errnum,
               "cannot make the sockets for %s",
               step->ranks.ranks_len ? "MPI" : "the step's helper");
    shortage_explain(errnum, &r);
    task_refuse(all->node, &spec->owner, &r);
    return false;
}

static void step_free(struct agent_step *step)
{
    for (struct mpi_socket *s = LIST_FIRST(&step->sockets), *next; s; s = next) {
        next = LIST_NEXT(s, entry);
        close(release_socket(s));
    }
    close_queue(&step->helper);
    close_queue(&step->pmix_helper);
    LIST_REMOVE(step, entry);
    free(step);
}

void steps_abandon(struct steps *all, unsigned node, unsigned client)
{
    for (struct agent_step *step = LIST_FIRST(&all->steps), *next; step; step = next) {
        next = LIST_NEXT(step, entry);
        if (step->owner.node == node && (!client || step->owner.client == client))
            step_free(step);
    }
}

struct steps *steps_new(struct node *n)
{
    struct steps *all = xcalloc(1, sizeof *all);

    all->node = n;
    return all;
}

void steps_free(struct steps *all)
{
    for (struct agent_step *step = LIST_FIRST(&all->steps), *next; step; step = next) {
        next = LIST_NEXT(step, entry);
        step_free(step);
    }
    free(all);
}
