#include "step/controller/mpi.h"

#include <stdlib.h>

#include "lib/util/paths.h"
#include "step/controller/spawn_plan.h"

enum {
    FENCE_MAX = 64 << 20
};

struct mpi_rank {
    bool answered, joined, ended, failed, aborted;
};

/* The servers of one interface. */
struct mpi_interface {
    struct mpi *mpi;
    struct step_helpers *helpers;
    bool wanted, started;
};

struct mpi {
    const struct step_spec *spec;
    const struct mpi_events *events;
    void *arg;

    /* Anyone on a host can knock at the port for PMIx, so a call alone proves nothing. An interface
     * is in use, and its helpers are the ones here, once a rank has joined through it. */
    struct mpi_interface pmi, pmix;
    struct step_helpers *in_use;

    /* MPICH 5 needs no barrier on one host, so its ranks may call, or be spawned, and never join.
     */
    struct step_helpers *called_through;
    bool closed;

    struct mpi_rank *ranks;
    unsigned answered;

    struct buf *shares; /* each host's part of the fence */
    bool *at_fence;     /* likewise */
    size_t fence_size;
    unsigned fenced;
};

struct mpi *mpi_create(const struct step_spec *spec, struct step_helpers *helpers,
                       const struct mpi_events *events, void *arg)
{
    struct mpi *m = xcalloc(1, sizeof *m);

    *m = (struct mpi){.spec = spec, .events = events, .arg = arg};
    m->pmi = (struct mpi_interface){.mpi = m, .helpers = helpers};
    m->pmix =
        (struct mpi_interface){.mpi = m, .helpers = helpers_create(spec, PATH_PMIX, QT_MPI_PMIX)};
    m->pmi.wanted = spec->spawn && spec->options->mpi == QT_MPI_PMI;
    m->pmix.wanted = spec->spawn && spec->options->mpi == QT_MPI_PMIX;
    m->ranks = xcalloc(spec->layout->size, sizeof *m->ranks);
    m->shares = xcalloc(spec->layout->host_count, sizeof *m->shares);
    m->at_fence = xcalloc(spec->layout->host_count, sizeof *m->at_fence);
    return m;
}

void mpi_destroy(struct mpi *m)
{
    for (unsigned i = 0; i < m->spec->layout->host_count; i++)
        buf_free(&m->shares[i]);
    helpers_destroy(m->pmix.helpers);
    free(m->shares);
    free(m->at_fence);
    free(m->ranks);
    free(m);
}

static void send_share(struct mpi *m, struct buf *share)
{
    qt_step_msg step_msg = {.content.type = QT_FENCE_DATA};

    for (size_t at = 0; at < share->len; at += QT_DATA_MAX) {
        CONTENT(&step_msg).data = (qt_data){MIN(share->len - at, QT_DATA_MAX), share->data + at};
        helpers_send(m->in_use, &step_msg);
    }
    buf_free(share);
}

static void on_fence(struct mpi *m, unsigned node)
{
    const struct layout *l = m->spec->layout;
    unsigned hosts = l->host_count;
    struct buf all = {0};

    m->at_fence[layout_host_of_node(l, node) - l->hosts] = true;
    if (++m->fenced < hosts)
        return;
    for (unsigned i = 0; i < hosts; i++) {
        buf_add(&all, m->shares[i].data, m->shares[i].len);
        buf_free(&m->shares[i]);
        m->at_fence[i] = false;
    }
    send_share(m, &all);
    helpers_send(m->in_use, &(qt_step_msg){.content.type = QT_FENCE});
    m->fenced = 0;
    m->fence_size = 0;
}

static void on_fence_data(struct mpi *m, unsigned node, const qt_data *data)
{
    const struct layout *l = m->spec->layout;
    const struct layout_host *host = layout_host_of_node(l, node);
    struct report r;

    m->fence_size += data->qt_data_len;
    if (m->fence_size <= FENCE_MAX) {
        buf_add(&m->shares[host - l->hosts], data->qt_data_val, data->qt_data_len);
        return;
    }
    report_init(&r, CAUSE_LIMIT_REACHED, client_host(m->spec->client),
                "the ranks put more than %d MiB into one MPI barrier", FENCE_MAX >> 20);
    r.task = TASK_STARTED;
    m->events->trouble(m->arg, &r);
}

static void on_abort(struct mpi *m, const qt_abort *abort)
{
    int status = abort->code & 0xff;
    char *how = xasprintf("called MPI_Abort with code %d", abort->code);

    m->ranks[abort->rank].aborted = true;
    m->events->rank_failed(m->arg, abort->rank, status ? status : EXIT_FAILURE, how);
    free(how);
}

static void on_verdict(struct mpi *m, const qt_verdict *verdict)
{
    const struct mpi_rank *r = &m->ranks[verdict->rank];

    if (r->aborted || (r->failed && verdict->state != QT_MPI_ABSENT))
        return;
    if (verdict->state == QT_MPI_JOINED)
        m->events->rank_left(m->arg, verdict->rank);
    else if (verdict->state == QT_MPI_ABSENT)
        m->events->rank_failed(m->arg, verdict->rank, EXIT_FAILURE,
                               r->failed ? NULL
                                         : "exited without reaching the barrier in MPI_Init");
}

static void ask_verdict(struct mpi *m, unsigned rank)
{
    const struct layout *l = m->spec->layout;

    mpi_send(m, l->hosts[l->ranks[rank].host].node,
             (qt_step_content){QT_RANK_ENDED, {.rank = rank}});
}

static void on_joined(struct mpi *m, struct step_helpers *through, unsigned rank)
{
    m->ranks[rank].joined = true;
    if (m->in_use && m->in_use != through)
        m->events->rank_failed(m->arg, rank, EXIT_FAILURE, "uses another MPI than the others");
    if (m->in_use)
        return;
    m->in_use = through;
    for (unsigned other = 0; other < m->spec->layout->size; other++)
        if (m->ranks[other].ended)
            ask_verdict(m, other);
}

static void on_step_msg(void *arg, const qt_step_msg *step_msg)
{
    struct mpi_interface *interface = arg;
    struct mpi *m = interface->mpi;
    unsigned size = m->spec->layout->size;
    qt_step_msg_type type = step_msg->content.type;
    struct report r;

    if (type == QT_JOINED && CONTENT(step_msg).rank < size) {
        on_joined(m, interface->helpers, CONTENT(step_msg).rank);
    } else if (type == QT_FENCE_DATA) {
        on_fence_data(m, step_msg->node, &CONTENT(step_msg).data);
    } else if (type == QT_FENCE && m->fence_size <= FENCE_MAX) {
        on_fence(m, step_msg->node);
    } else if (type == QT_ABORT && CONTENT(step_msg).abort.rank < size) {
        on_abort(m, &CONTENT(step_msg).abort);
    } else if (type == QT_VERDICT && CONTENT(step_msg).verdict.rank < size) {
        on_verdict(m, &CONTENT(step_msg).verdict);
    } else if (type == QT_CALL && CONTENT(step_msg).call.rank < size) {
        m->called_through = interface->helpers;
        m->events->called(m->arg, step_msg->node, &CONTENT(step_msg).call);
    } else if (type == QT_REPLY) {
        m->events->replied(m->arg, &CONTENT(step_msg).reply);
    } else if (type == QT_TROUBLE && !m->closed) {
        wire_to_report(&CONTENT(step_msg).report, &r);
        r.task = TASK_STARTED;
        m->events->trouble(m->arg, &r);
    }
}

static void send_map(const struct mpi *m, struct step_helpers *to, qt_step_msg_type type)
{
    qt_member *members = step_members(m->spec, m->spec->hosts);
    const struct layout *l = m->spec->layout;
    unsigned programs = m->spec->options->program_count;
    unsigned *host_of_rank = xcalloc(l->size, sizeof *host_of_rank);
    unsigned *program_sizes = xcalloc(programs, sizeof *program_sizes);
    qt_step_msg step_msg = {.content.type = type};

    for (unsigned rank = 0; rank < l->size; rank++) {
        host_of_rank[rank] = l->ranks[rank].host;
        program_sizes[l->ranks[rank].program]++;
    }
    CONTENT(&step_msg).map = (qt_map){
        .step = m->spec->id,
        .hosts = {l->host_count, members},
        .host_of_rank = {l->size, host_of_rank},
        .program_sizes = {programs, program_sizes},
        .universe = spawn_plan_universe(m->spec),
        .parent = m->spec->parent,
        .preput = m->spec->spawn ? m->spec->spawn->preput : (qt_words){0},
    };
    helpers_send(to, &step_msg);
    free(members);
    free(program_sizes);
    free(host_of_rank);
}

static void on_helpers_ready(void *arg)
{
    struct mpi_interface *interface = arg;
    struct mpi *m = interface->mpi;

    send_map(m, interface->helpers, QT_MAP);
    if (m->spec->spawn)
        m->called_through = interface->helpers;
    if (interface == &m->pmix)
        m->events->wants_maps(m->arg);
}

/* A server takes over its ranks' sockets, so it may not start before them. By then every host is
 * linked, and the leader knows the whole tree. */
static void start_when_ready(struct mpi_interface *interface)
{
    struct mpi *m = interface->mpi;

    if (!interface->wanted || interface->started || m->answered < m->spec->layout->size)
        return;
    interface->started = true;
    helpers_listen(interface->helpers, on_step_msg, interface);
    helpers_start(interface->helpers, TREE_NOW, on_helpers_ready, interface);
}

void mpi_handle(struct mpi *m, const qt_msg *msg)
{
    if (msg->body.type == QT_MPI_WANTED) {
        struct mpi_interface *interface = BODY(msg).mpi == QT_MPI_PMI ? &m->pmi : &m->pmix;

        interface->wanted = true;
        start_when_ready(interface);
    }
}

void mpi_rank_started(struct mpi *m, unsigned rank)
{
    m->answered += !m->ranks[rank].answered;
    m->ranks[rank].answered = true;
    start_when_ready(&m->pmi);
    start_when_ready(&m->pmix);
}

void mpi_rank_ended(struct mpi *m, unsigned rank, bool failed)
{
    m->ranks[rank].ended = true;
    m->ranks[rank].failed = failed;
    mpi_rank_started(m, rank);
    if (m->in_use || m->called_through)
        ask_verdict(m, rank);
    else if (m->spec->spawn) /* its parent waits for it */
        on_verdict(m, &(qt_verdict){rank, QT_MPI_ABSENT});
}

bool mpi_rank_has_ended(const struct mpi *m, unsigned rank)
{
    return m->ranks[rank].ended;
}

unsigned mpi_interface(const struct mpi *m)
{
    return (m->in_use ?: m->called_through) == m->pmix.helpers ? QT_MPI_PMIX : QT_MPI_PMI;
}

void mpi_send(struct mpi *m, unsigned node, qt_step_content content)
{
    struct step_helpers *helpers = m->in_use ?: m->called_through;

    if (helpers)
        helpers_send(helpers, &(qt_step_msg){node, content});
}

void mpi_introduce(struct mpi *m, const struct mpi *other)
{
    if (m->pmix.started && !m->closed)
        send_map(other, m->pmix.helpers, QT_OTHER_WORLD);
}

void mpi_forget(struct mpi *m, uint64_t world)
{
    helpers_send(m->pmix.helpers, &(qt_step_msg){.content = {QT_WORLD_GONE, {.world = world}}});
}

bool mpi_in_use(const struct mpi *m)
{
    return m->in_use || m->called_through || m->spec->spawn;
}

static bool describe_absent(const struct mpi *m, bool by_host, struct buf *out)
{
    const struct layout *l = m->spec->layout;
    unsigned *late = xcalloc(l->size, sizeof *late);
    unsigned count = 0;

    for (unsigned rank = 0; m->in_use && rank < l->size; rank++)
        if (by_host ? !m->at_fence[l->ranks[rank].host] : !m->ranks[rank].joined)
            late[count++] = rank;
    if (count)
        layout_describe(l, late, count, out);
    free(late);
    return count;
}

bool mpi_describe_late(const struct mpi *m, struct buf *out)
{
    return describe_absent(m, false, out);
}

void mpi_describe_barrier(const struct mpi *m, struct buf *out)
{
    if (mpi_describe_late(m, out))
        buf_printf(out, " to reach the barrier in MPI_Init");
    else if (m->fenced && describe_absent(m, true, out))
        buf_printf(out, " to reach a later barrier, such as that in MPI_Finalize");
}

void mpi_close(struct mpi *m)
{
    m->closed = true;
    helpers_close(m->pmix.helpers);
}

bool mpi_closed(const struct mpi *m)
{
    return helpers_closed(m->pmix.helpers);
}
