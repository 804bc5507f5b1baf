#include "farm/controller/job_room.h"

#include "lib/util/table.h"

enum {
    MEMORY_WAIT_MS = 2000 /* for a host to tell how much it has */
};

static bool counts(const struct job_room *r, const struct dispatch_host *h)
{
    return !r->counts_only_working || (h->state != HOST_DOWN && !host_health_is_faulty(h->health));
}

static void describe_job(const struct job_room *r, const struct task_shape *s, struct buf *out)
{
    struct host_amounts most = {0};
    struct host_amounts all = {0};
    unsigned hosts = 0;

    for (const struct farm_host *h = r->job->hosts; h < r->job->hosts + r->job->count; h++) {
        if (!counts(r, &h->host))
            continue;
        hosts++;
        all.slots += h->slots;
        all.gpus += h->host.gpus;
        farm_host_raise_most(h, &most);
    }
    buf_printf(out, "the job has %s%u host%s with %u slot%s (at most %u on one)",
               hosts < r->job->count ? "left " : "", hosts, hosts == 1 ? "" : "s",
               (unsigned)all.slots, all.slots == 1 ? "" : "s", (unsigned)most.slots);
    if (s->memory && most.memory)
        buf_printf(out, ", at most %s on one", amount_of_bytes(most.memory).s);
    if (s->gpus && all.gpus)
        buf_printf(out, ", and %u GPU%s (at most %u on one)", (unsigned)all.gpus,
                   all.gpus == 1 ? "" : "s", (unsigned)most.gpus);
    else if (s->gpus && r->job->told_gpus)
        buf_printf(out, ", and no GPU%s%s", *r->job->why_no_gpus ? ": " : "", r->job->why_no_gpus);
}

static int check_shape(void *arg, const struct task_shape *s, struct error *err)
{
    const struct job_room *r = arg;
    struct buf text = {0};
    uint64_t ranks = 0;

    if (!r->job) /* it is gone, and the farm is ending */
        return 0;
    for (const struct farm_host *h = r->job->hosts; h < r->job->hosts + r->job->count; h++)
        ranks += counts(r, &h->host) ? task_fit_ranks(s, task_fit_hoped_for(&h->host)) : 0;
    if (ranks >= task_shape_ranks(s))
        return 0;
    buf_printf(&text, "it needs ");
    task_shape_describe(s, &text);
    buf_printf(&text, ", but ");
    describe_job(r, s, &text);
    error_set(err, "%s", buf_str(&text));
    buf_free(&text);
    return -1;
}

static bool has_told_all(struct job_room *r)
{
    const struct farm_job *j = r->job;
    struct task_table_counts wanted = task_table_counts(j->core->tasks);
    uint64_t now = loop_now(j->core->loop);

    if (!j->introduced || (wanted.needs_gpus && !j->told_gpus))
        return false;
    r->introduced_at = r->introduced_at ? r->introduced_at : now;
    for (unsigned i = 0; wanted.needs_memory && i < j->count; i++)
        if (j->hosts[i].host.state == HOST_STARTING && now - r->introduced_at < MEMORY_WAIT_MS)
            return false;
    return true;
}

/* A host that is down may come up, so it counts for as long as the farm has other work. */
int job_room_check(struct job_room *r, const struct farm_job *j, bool thorough, struct error *err)
{
    struct dispatch *d = j->core->dispatch;

    r->job = j;
    if (!r->has_passed) {
        if (!has_told_all(r))
            return 0;
        r->has_passed = true;
        return task_table_check(j->core->tasks, check_shape, r, err) < 0 ? -1 : 1;
    }
    if (thorough && dispatch_placed_waiting(d)) {
        struct farm_load load = dispatch_load(d);

        r->counts_only_working = !load.out && load.viable;
        dispatch_refuse(d, check_shape, r);
        r->counts_only_working = false;
    }
    return 1;
}
