#include "step/controller/ranks.h"

#include <signal.h>
#include <stdlib.h>

#include "step/controller/input.h"
#include "step/controller/rank_launch.h"

/* A rank goes down this list, and may skip RUNNING. */
enum rank_state {
    RANK_UNASKED,
    RANK_STARTING,
    RANK_RUNNING,
    RANK_ENDED,
    RANK_STATES
};

struct ranks {
    const struct step_spec *spec;
    struct output *output;
    struct input *input;
    const struct ranks_events *events;
    void *arg;

    enum rank_state *states;
    unsigned counts[RANK_STATES];
    sigset_t missed; /* by the ranks that are still starting */
    int ending_by;   /* a signal, or 0 */
};

static void set_state(struct ranks *r, unsigned rank, enum rank_state state)
{
    r->counts[r->states[rank]]--;
    r->counts[state]++;
    r->states[rank] = state;
}

static void send_to(struct ranks *r, unsigned rank, qt_msg *msg)
{
    const struct layout *l = r->spec->layout;
    struct error err;

    if (r->states[rank] != RANK_RUNNING)
        return;
    msg->node = l->hosts[l->ranks[rank].host].node;
    msg->tag = l->ranks[rank].tag;
    client_send(r->spec->client, msg, &err); /* a lost connection shows when the client reads */
}

static void send_input(void *arg, unsigned rank, const char *data, size_t len)
{
    struct ranks *r = arg;
    qt_msg msg = {.body.type = QT_INPUT};

    BODY(&msg).input = (qt_data){(u_int)len, (char *)data};
    send_to(r, rank, &msg);
    r->events->queued(r->arg);
}

static void send_signal(struct ranks *r, unsigned rank, qt_msg_type type, int sig)
{
    qt_msg msg = {.body.type = type};

    BODY(&msg).signal = (unsigned)sig;
    send_to(r, rank, &msg);
}

void ranks_credit(struct ranks *r, unsigned rank, unsigned bytes)
{
    qt_msg msg = {.body.type = QT_CREDIT};

    BODY(&msg).credit = bytes;
    send_to(r, rank, &msg);
}

struct ranks *ranks_create(struct loop *loop, const struct step_spec *spec, struct output *output,
                           const struct ranks_events *events, void *arg)
{
    struct ranks *r = xcalloc(1, sizeof *r);

    *r = (struct ranks){.spec = spec, .output = output, .events = events, .arg = arg};
    r->input = input_create(loop, spec->options, spec->layout, send_input, r);
    r->states = xcalloc(spec->layout->size, sizeof *r->states);
    r->counts[RANK_UNASKED] = spec->layout->size;
    sigemptyset(&r->missed);
    return r;
}

void ranks_destroy(struct ranks *r)
{
    input_destroy(r->input);
    free(r->states);
    free(r);
}

static bool wants_input(void *input, unsigned rank)
{
    return input_goes_to(input, rank);
}

int ranks_launch(struct ranks *r, const struct stage *stage, struct error *err)
{
    const struct layout *l = r->spec->layout;

    for (unsigned i = 0; i < l->host_count; i++) {
        const struct layout_host *host = &l->hosts[i];

        if (launch_host(r->spec, host, stage_copies(stage, i), wants_input, r->input, err) < 0)
            return error_prefix(err, "launch on %s", host->name);
        client_flush(r->spec->client);
        for (unsigned local = 0; local < host->rank_count; local++)
            set_state(r, host->ranks[local], RANK_STARTING);
    }
    return 0;
}

static bool is_awaited(const struct ranks *r, unsigned rank)
{
    return r->states[rank] == RANK_STARTING || r->states[rank] == RANK_RUNNING;
}

static void end_rank(struct ranks *r, unsigned rank, const qt_exited *exited)
{
    bool had_started = r->states[rank] == RANK_RUNNING;

    set_state(r, rank, RANK_ENDED);
    input_rank_ended(r->input, rank);
    output_rank_ended(r->output, rank);
    r->events->ended(r->arg, rank, exited, had_started);
}

static void tell(struct ranks *r, const qt_report *wire)
{
    struct report report;

    wire_to_report(wire, &report);
    r->events->trouble(r->arg, &report);
}

/* Ends HOST's ranks: those of PROGRAM, or all if it is NULL. */
static void lose_ranks(struct ranks *r, const struct layout_host *host, const unsigned *program,
                       const qt_report *report)
{
    for (unsigned i = 0; host && i < host->rank_count; i++) {
        unsigned rank = host->ranks[i];

        if (!is_awaited(r, rank) || (program && r->spec->layout->ranks[rank].program != *program))
            continue;
        if (report)
            tell(r, report);
        report = NULL;
        end_rank(r, rank, NULL);
    }
}

static void on_started(struct ranks *r, unsigned rank, const qt_started *started)
{
    set_state(r, rank, RANK_RUNNING);
    for (int sig = 1; sig < SIGSYS; sig++)
        if (sigismember(&r->missed, sig))
            send_signal(r, rank, QT_SIGNAL, sig);
    if (r->ending_by)
        send_signal(r, rank, QT_END_TASK, r->ending_by);
    input_credit(r->input, rank, started->credit);
    r->events->started(r->arg, rank);
}

void ranks_handle(struct ranks *r, const qt_msg *msg)
{
    const struct layout *l = r->spec->layout;
    qt_msg_type type = msg->body.type;

    if (type == QT_HOST_LOST)
        lose_ranks(r, layout_host_of_node(l, msg->node), NULL, &BODY(msg).report);
    if (!msg->tag || msg->tag > l->size || !is_awaited(r, l->by_tag[msg->tag - 1]))
        return;

    unsigned rank = l->by_tag[msg->tag - 1];
    if (type == QT_STARTED) {
        on_started(r, rank, &BODY(msg).started);
    } else if (type == QT_OUTPUT) {
        const qt_output *o = &BODY(msg).output;

        output_add(r->output, rank, o->stream, o->data.qt_data_val, o->data.qt_data_len);
    } else if (type == QT_CREDIT) {
        input_credit(r->input, rank, BODY(msg).credit);
    } else if (type == QT_HELD) {
        r->events->held(r->arg, rank, &BODY(msg).held);
    } else if (type == QT_EXITED) {
        if (BODY(msg).exited.report)
            tell(r, BODY(msg).exited.report);
        end_rank(r, rank, &BODY(msg).exited);
    } else if (type == QT_FAILED) {
        lose_ranks(r, &l->hosts[l->ranks[rank].host], &l->ranks[rank].program, &BODY(msg).report);
    }
}

void ranks_signal(struct ranks *r, int sig)
{
    if (sig == SIGCONT)
        sigdelset(&r->missed, SIGSTOP);
    else
        sigaddset(&r->missed, sig);
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++)
        send_signal(r, rank, QT_SIGNAL, sig);
}

void ranks_end(struct ranks *r, int sig)
{
    r->ending_by = sig;
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++)
        send_signal(r, rank, QT_END_TASK, sig);
}

void ranks_abandon(struct ranks *r)
{
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++)
        if (is_awaited(r, rank))
            end_rank(r, rank, NULL);
}

unsigned ranks_starting(const struct ranks *r)
{
    return r->counts[RANK_STARTING];
}

unsigned ranks_running(const struct ranks *r)
{
    return r->counts[RANK_RUNNING];
}

int ranks_input_failure(const struct ranks *r)
{
    return input_failure(r->input);
}
