#include "node/agent/agent_steps.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/job/shortage.h"
#include "lib/util/io.h"
#include "node/agent/mpi_bootstrap.h"

/* Our end of a rank's PMI socket, or the step's listener for PMIx. */
struct line {
    LIST_ENTRY(line) entry;
    struct step *step;
    unsigned kind; /* a QT_MPI_ bit */
    struct mpi_bootstrap_socket socket;
    struct watch *watch;
};

struct step {
    LIST_ENTRY(step) entry;
    struct node *node;
    struct asker owner;
    uint64_t id;
    unsigned pmix_port;
    unsigned wanted; /* the QT_MPI_ bits that the owner was told of */
    LIST_HEAD(, line) lines;
};

struct steps {
    struct node *node;
    LIST_HEAD(, step) steps;
};

static void line_free(struct line *line)
{
    LIST_REMOVE(line, entry);
    watch_free(line->watch);
    close(line->socket.fd);
    free(line);
}

/* What a rank has sent stays in the socket, for the server to read. */
static void on_call(void *arg, unsigned events)
{
    struct line *line = arg;
    struct step *step = line->step;
    char byte;

    (void)events;
    if (line->kind == QT_MPI_PMI && recv(line->socket.fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
        line_free(line);
        return;
    }
    watch_set(line->watch, 0);
    if (!(step->wanted & line->kind))
        node_answer(step->node, &step->owner, (qt_body){QT_MPI_WANTED, {.mpi = line->kind}});
    step->wanted |= line->kind;
}

static void add_line(struct step *step, unsigned kind, unsigned rank, int fd)
{
    struct line *line = xcalloc(1, sizeof *line);

    *line = (struct line){.step = step, .kind = kind, .socket = {rank, fd}};
    line->watch = watch_new(step->node->loop, fd, on_call, line);
    watch_set(line->watch, WATCH_READ);
    LIST_INSERT_HEAD(&step->lines, line, entry);
}

static int listen_for_pmix(struct step *step)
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
    add_line(step, QT_MPI_PMIX, 0, fd);
    return 0;
}

static struct step *find_step(const struct steps *all, uint64_t id)
{
    struct step *step;

    LIST_FOREACH (step, &all->steps, entry)
        if (step->id == id)
            return step;
    return NULL;
}

static struct step *join_step(struct steps *all, uint64_t id, const struct asker *owner)
{
    struct step *step = find_step(all, id);

    if (!step) {
        step = xcalloc(1, sizeof *step);
        *step = (struct step){.node = all->node, .owner = *owner, .id = id};
        LIST_INSERT_HEAD(&all->steps, step, entry);
    }
    return step;
}

/* Frees the lines of the given KINDS. */
static void drop_lines(struct step *step, unsigned kinds)
{
    for (struct line *line = LIST_FIRST(&step->lines), *next; line; line = next) {
        next = LIST_NEXT(line, entry);
        if (line->kind & kinds)
            line_free(line);
    }
}

/* STEP is NULL if none of its ranks could be started here. */
static int prepare_server(struct step *step, unsigned kind, struct task_spec *spec)
{
    struct buf sockets = {0};

    for (const struct line *line = step ? LIST_FIRST(&step->lines) : NULL; line;
         line = LIST_NEXT(line, entry))
        if (line->kind == kind)
            buf_add(&sockets, &line->socket, sizeof line->socket);

    int fd = mpi_bootstrap_hand_over((void *)sockets.data,
                                     sockets.len / sizeof(struct mpi_bootstrap_socket));
    int errnum = fd < 0 ? errno : 0;
    buf_free(&sockets);
    if (step)
        drop_lines(step, kind);
    spec->extra_fd = MAX(fd, 0);
    return errnum;
}

static int open_lines(struct step *step, unsigned kinds, unsigned rank, struct task_spec *spec)
{
    int errnum = kinds & QT_MPI_PMIX && !step->pmix_port ? listen_for_pmix(step) : 0;
    int ends[2];

    if (errnum || !(kinds & QT_MPI_PMI))
        return errnum;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return errno;
    add_line(step, QT_MPI_PMI, rank, ends[0]);
    spec->extra_fd = ends[1];
    spec->extra_fd_at = MPI_BOOTSTRAP_PMI_FD;
    return 0;
}

static int prepare(struct steps *all, const qt_step *step, unsigned index, char *const *given,
                   struct task_spec *spec, struct strv *variables, struct binding *binding)
{
    if (!step->ranks.ranks_len)
        return prepare_server(find_step(all, step->id), step->mpi, spec);
    if (index >= step->ranks.ranks_len)
        return EINVAL;

    unsigned rank = step->ranks.ranks_val[index];
    unsigned each = step->slots.slots_len / step->ranks.ranks_len;
    if (step->bind == QT_BIND_SLOTS && each) {
        *binding =
            (struct binding){step->host_slots, step->slots.slots_val + (size_t)index * each, each};
        spec->binding = binding;
    }
    if (!step->mpi)
        return 0;

    struct step *ours = join_step(all, step->id, &spec->owner);
    int errnum = open_lines(ours, step->mpi, rank, spec);
    struct contact contact = {
        step->id, step->size, all->node->host, step->mpi, ours->pmix_port, given,
    };
    mpi_bootstrap_variables(&contact, rank, variables);
    return errnum;
}

bool steps_prepare(struct steps *all, const qt_step *step, unsigned index, char *const *given,
                   struct task_spec *spec, struct strv *variables, struct binding *binding)
{
    int errnum = prepare(all, step, index, given, spec, variables, binding);
    struct report r;

    if (!errnum)
        return true;
    report_init(&r, cause_of_errno(errnum), all->node->host, "cannot make the sockets for MPI: %s",
                strerror(errnum));
    shortage_explain(errnum, &r);
    task_refuse(all->node, &spec->owner, &r);
    return false;
}

static void step_free(struct step *step)
{
    drop_lines(step, QT_MPI_PMI | QT_MPI_PMIX);
    LIST_REMOVE(step, entry);
    free(step);
}

void steps_abandon(struct steps *all, unsigned node, unsigned client)
{
    for (struct step *step = LIST_FIRST(&all->steps), *next; step; step = next) {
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
    for (struct step *step = LIST_FIRST(&all->steps), *next; step; step = next) {
        next = LIST_NEXT(step, entry);
        step_free(step);
    }
    free(all);
}
