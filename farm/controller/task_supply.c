#include "farm/controller/task_supply.h"

#include "farm/controller/task_orders.h"

enum {
    HELD_MAX = 64 << 20, /* of records that wait for their turn */
    DROPPING_BACKLOG_MAX = 4 << 20
};

/* In a graph, the task whose turn it is may wait for a later one. */
static bool is_ahead_of_output(const struct farm_core *core)
{
    return !core->options->is_graph &&
           record_writer_held(recorder_record_writer(core->recorder)) > HELD_MAX;
}

static struct farm_task *next(void *arg)
{
    struct farm_core *core = arg;

    return is_ahead_of_output(core) ? NULL : task_table_next(core->tasks);
}

static uint64_t waiting(void *arg)
{
    return task_table_counts(((struct farm_core *)arg)->tasks).ready;
}

static bool precedes(void *arg, const struct farm_task *placed)
{
    return task_table_precedes(((struct farm_core *)arg)->tasks, placed);
}

const struct dispatch_ops task_supply_dispatch_ops = {next, waiting, task_orders_run, precedes};

void task_supply_place(struct farm_core *core)
{
    struct farm_task *t;

    while (!is_ahead_of_output(core) &&
           (t = task_table_next_placed(core->tasks, dispatch_placed_waiting(core->dispatch))))
        dispatch_place(core->dispatch, t);
}

void task_supply_drop(struct farm_core *core)
{
    enum task_outcome outcome;
    struct farm_task *t;

    while (record_writer_backlog(recorder_record_writer(core->recorder)) <= DROPPING_BACKLOG_MAX &&
           (t = task_table_next_dropped(core->tasks, &outcome)))
        retry_policy_dismiss(core->retry_policy, t, outcome, NULL);
}

bool task_supply_has_more(const struct farm_core *core)
{
    return task_table_has_more(core->tasks) || !dispatch_is_empty(core->dispatch);
}
