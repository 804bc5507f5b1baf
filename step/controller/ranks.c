#include "step/controller/ranks.h"

#include <stdlib.h>

#include "lib/util/descendants.h"
#include "step/controller/input.h"
#include "step/controller/rank_launch.h"

struct rank_task {
    struct ranks *all;
    unsigned rank;
    bool exited;
    struct remote_request *sweep; /* for its leftovers, while it is open */
};

struct ranks {
    const struct step_spec *spec;
    struct output *output;
    struct input *input; /* NULL for spawned ranks */
    const struct ranks_events *events;
    void *arg;

    struct remote_task **tasks; /* by rank */
    struct rank_task *args;     /* of their callbacks */
    unsigned starting, running;
    bool ends_leftovers;
};

static void on_started(void *arg)
{
    const struct rank_task *t = arg;

    t->all->starting--;
    t->all->running++;
    t->all->events->started(t->all->arg, t->rank);
}

static void on_credit(void *arg, size_t more)
{
    const struct rank_task *t = arg;

    if (t->all->input)
        input_credit(t->all->input, t->rank, (unsigned)more);
}

static void on_output(void *arg, int fd, const char *data, size_t len)
{
    const struct rank_task *t = arg;

    output_add(t->all->output, t->rank, (unsigned)fd, data, len);
}

static void on_held(void *arg, const qt_held *held)
{
    const struct rank_task *t = arg;

    t->all->events->held(t->all->arg, t->rank, held);
}

static void forget_sweep(struct rank_task *t)
{
    t->all->running -= t->sweep != NULL;
    t->sweep = NULL;
}

static void on_swept(void *arg, const qt_msg *answer)
{
    (void)answer;
    forget_sweep(arg);
}

static void sweep(struct rank_task *t)
{
    const struct step_spec *spec = t->all->spec;
    const struct layout *l = spec->layout;
    uint64_t mark = lineage_part_of_mark(spec->mark, t->rank);

    if (!t->exited || !t->all->ends_leftovers || !mark)
        return;
    t->sweep = remote_ask(client_remote(spec->client), l->hosts[l->ranks[t->rank].host].node,
                          (qt_body){QT_END_MARKED, {.mark = mark}}, on_swept, t);
    t->all->running++;
}

static void on_ended(void *arg, const struct remote_end *end)
{
    struct rank_task *t = arg;
    struct ranks *r = t->all;

    t->exited = end->exited && end->had_started;
    sweep(t);
    if (end->report)
        r->events->trouble(r->arg, end->report);
    r->running -= end->had_started;
    r->starting -= !end->had_started;
    if (r->input)
        input_rank_ended(r->input, t->rank);
    output_rank_ended(r->output, t->rank);
    r->events->ended(r->arg, t->rank, end->exited, end->had_started);
}

static void send_input(void *arg, unsigned rank, const char *data, size_t len)
{
    struct ranks *r = arg;

    if (len)
        remote_task_write(r->tasks[rank], data, len);
    else
        remote_task_close_input(r->tasks[rank]);
}

void ranks_credit(struct ranks *r, unsigned rank, unsigned bytes)
{
    remote_task_consumed(r->tasks[rank], bytes);
}

struct ranks *ranks_create(struct loop *loop, const struct step_spec *spec, struct output *output,
                           const struct ranks_events *events, void *arg)
{
    static const struct remote_task_ops ops = {.started = on_started,
                                               .credit = on_credit,
                                               .output = on_output,
                                               .held = on_held,
                                               .ended = on_ended};
    const struct layout *l = spec->layout;
    struct ranks *r = xcalloc(1, sizeof *r);

    *r = (struct ranks){.spec = spec, .output = output, .events = events, .arg = arg};
    if (!spec->spawn)
        r->input = input_create(loop, spec->options, l, send_input, r);
    r->tasks = xcalloc(l->size, sizeof(struct remote_task *));
    r->args = xcalloc(l->size, sizeof *r->args);
    for (unsigned rank = 0; rank < l->size; rank++) {
        r->args[rank] = (struct rank_task){.all = r, .rank = rank};
        r->tasks[rank] = remote_task_create(
            client_remote(spec->client), l->hosts[l->ranks[rank].host].node, &ops, &r->args[rank]);
    }
    return r;
}

void ranks_destroy(struct ranks *r)
{
    if (r->input)
        input_destroy(r->input);
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++) {
        remote_cancel(r->args[rank].sweep);
        remote_task_destroy(r->tasks[rank]);
    }
    free(r->tasks);
    free(r->args);
    free(r);
}

static bool wants_input(void *input, unsigned rank)
{
    return input && input_goes_to(input, rank);
}

int ranks_launch(struct ranks *r, const struct stage *stage, struct error *err)
{
    const struct layout *l = r->spec->layout;

    for (unsigned i = 0; i < l->host_count; i++) {
        const struct layout_host *host = &l->hosts[i];
        int result = launch_host(r->spec, host, r->tasks, stage_copies(stage, i), wants_input,
                                 r->input, err);

        for (unsigned local = 0; local < host->rank_count; local++)
            r->starting += remote_task_state(r->tasks[host->ranks[local]]) == REMOTE_STARTING;
        if (result < 0)
            return error_prefix(err, "launch on %s", host->name);
        client_flush(r->spec->client);
    }
    return 0;
}

void ranks_signal(struct ranks *r, int sig)
{
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++)
        remote_task_signal(r->tasks[rank], sig);
}

void ranks_end(struct ranks *r, int sig)
{
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++)
        remote_task_end(r->tasks[rank], sig);
}

void ranks_end_leftovers(struct ranks *r)
{
    r->ends_leftovers = true;
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++)
        sweep(&r->args[rank]);
}

void ranks_abandon(struct ranks *r)
{
    for (unsigned rank = 0; rank < r->spec->layout->size; rank++) {
        enum remote_state state = remote_task_state(r->tasks[rank]);

        remote_cancel(r->args[rank].sweep);
        forget_sweep(&r->args[rank]);
        remote_task_abandon(r->tasks[rank]);
        if (state != REMOTE_IDLE)
            on_ended(&r->args[rank],
                     &(struct remote_end){REMOTE_LOST, .had_started = state == REMOTE_RUNNING});
    }
}

unsigned ranks_starting(const struct ranks *r)
{
    return r->starting;
}

unsigned ranks_running(const struct ranks *r)
{
    return r->running;
}

bool ranks_describe_unended(const struct ranks *r, struct buf *out)
{
    const struct layout *l = r->spec->layout;
    unsigned count = 0;

    if (r->starting + r->running >= l->size)
        return false;

    unsigned *unended = xcalloc(l->size, sizeof *unended);
    for (unsigned rank = 0; rank < l->size; rank++)
        if (remote_task_state(r->tasks[rank]) != REMOTE_IDLE)
            unended[count++] = rank;
    if (count)
        layout_describe(l, unended, count, out);
    free(unended);
    return count;
}

int ranks_input_failure(const struct ranks *r)
{
    return r->input ? input_failure(r->input) : 0;
}
