#include "farm/controller/task_orders.h"

#include <stdlib.h>

#include "lib/job/output_name.h"

static bool is_cancelled(void *tasks, uint64_t id)
{
    return task_table_is_cancelled(tasks, id);
}

static void send_cancel(struct dispatch_host *on, uint64_t id)
{
    struct farm_host *h = (struct farm_host *)on;

    resumable_send(h->farm_job->resumable,
                   &(qt_farm_msg){h->node, h->life, {QT_CANCEL, {.id = id}}});
}

void task_orders_cancel(struct farm_core *core, const uint64_t *ids, size_t count)
{
    recorder_cancel(core->recorder, ids, count);
    task_table_cancel(core->tasks, ids, count);
    dispatch_cancel(core->dispatch, is_cancelled, send_cancel, core->tasks);
    timer_soon(core->advance);
}

/* A task's OWN file counts from its directory CWD, and the farm's PATTERN from the farm's. */
static char *file_of(const char *own, const char *cwd, const char *pattern,
                     const struct farm_host *h, const struct farm_task *t, struct buf *out)
{
    if (own && *own != '/' && cwd)
        buf_printf(out, "%s/", cwd);
    pattern = own ? own : pattern;
    if (!pattern)
        return "";
    output_name_expand(pattern, &(struct output_name_values){t->id, h->host.name, h->farm_job->job},
                       out);
    return buf_str(out);
}

/* The caller frees its hosts. */
static qt_placement placement_of(const struct farm_task *t)
{
    unsigned count = t->placement->count;
    qt_placed_ranks *hosts = xcalloc(count, sizeof *hosts);

    for (unsigned i = 0; i < count; i++)
        hosts[i] = (qt_placed_ranks){((const struct farm_host *)t->placement->on[i].host)->node,
                                     t->placement->on[i].ranks};
    return (qt_placement){.is_step = t->shape.ranks > 0,
                          .shares_slots = !t->spec || !t->spec->reserves,
                          .devices_each = t->shape.gpus,
                          .hosts = {count, hosts}};
}

void task_orders_run(void *arg, struct dispatch_host *to, const struct farm_task *t)
{
    static const struct task_extras none;
    const struct task_extras *x = t->spec && t->spec->extras ? t->spec->extras : &none;
    qt_placement placement = t->placement ? placement_of(t) : (qt_placement){0};
    struct farm_host *h = (struct farm_host *)to;
    const struct farm_options *o = h->farm_job->core->options;
    struct buf output = {0};
    struct buf error = {0};
    qt_run run = {
        .id = t->id,
        .attempt = t->attempts + 1,
        .command = (char *)t->command,
        .output = file_of(x->output, x->cwd, o->output, h, t, &output),
        .error = file_of(x->error, x->cwd, o->error, h, t, &error),
        .name = t->spec ? (char *)t->spec->name : "",
        .argv = wire_words(&x->argv),
        .variables = wire_words(&x->variables),
        .cwd = x->cwd ? x->cwd : "",
        .timeout_ms = t->shape.time_ms,
        .cpus = t->shape.cpus,
        .memory = t->shape.memory,
        .hides_devices = h->farm_job->core->needs_gpus && !t->shape.gpus,
        .placement = t->placement ? &placement : NULL,
    };

    (void)arg;
    resumable_send(h->farm_job->resumable,
                   &(qt_farm_msg){h->node, h->life, {QT_RUN, {.run = run}}});
    free(placement.hosts.hosts_val);
    buf_free(&output);
    buf_free(&error);
}
