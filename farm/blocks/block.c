#include "farm/blocks/block.h"

#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/table.h"

struct block_facts block_facts(const struct block *k, uint64_t now)
{
    const struct farm_job *j = k->farm_job;
    unsigned each = j->core->options->slots_each;
    struct block_facts f = {0};

    for (const struct farm_host *p = j->hosts; p < j->hosts + j->count; p++) {
        const struct dispatch_host *h = &p->host;
        bool barred = host_health_is_aside(h->health) && !host_health_admits(h->health, now);
        bool usable = h->state != HOST_DOWN && !barred;
        bool has_time = dispatch_has_time(j->core->dispatch, h, now);
        bool open = usable && has_time && !h->closed;
        uint64_t busy = h->usual + (h->placed.slots + each - 1) / each;
        unsigned idle = open && h->state != HOST_RESTING
                            ? h->task_slots - (unsigned)MIN(busy, h->task_slots)
                            : 0;

        f.task_slots += h->task_slots;
        f.task_slots_down += h->state == HOST_DOWN ? h->task_slots : 0;
        f.task_slots_open += open ? h->task_slots : 0;
        f.task_slots_free += idle;
        f.task_slots_new += now <= h->new_until ? idle : 0;
        f.tasks += h->count;
        f.has_time |= has_time && (usable || !h->has_ended_task);
        f.has_worked |= h->has_ended_task && !host_health_is_aside(h->health);
    }
    return f;
}

static const struct farm_host *find_host(const struct farm_job *j, const char *name)
{
    for (const struct farm_host *p = j->hosts; p < j->hosts + j->count; p++)
        if (hostname_same_short(p->host.name, name))
            return p;
    return NULL;
}

bool block_find_limit(const struct block *k, const struct batch_job *job, struct block_limit *limit,
                      const struct farm_host **host)
{
    const struct farm_host *p = find_host(k->farm_job, job->peak_host);
    uint64_t allowed = p ? k->farm_job->memory_a_slot * p->slots : 0;

    *limit = (struct block_limit){0};
    *host = allowed && job->peak_bytes > allowed ? p : NULL;
    if (*host)
        REPORT_SET(limit->text,
                   "its block's memory limit of %u MiB, with %u MiB; ask for more with "
                   "-- -l h_vmem=SIZE, or give each task more slots with -c",
                   (unsigned)(allowed >> 20), (unsigned)(job->peak_bytes >> 20));
    else
        REPORT_SET(limit->text, "a limit of its block (%.300s); ask for more with -- -l NAME=VALUE",
                   job->words);
    return (*host || job->over_limit) && !farm_job_has_expired(k->farm_job);
}

static bool holds(const struct farm_job *j, const struct block_need *n, uint64_t now)
{
    struct task_shape s = {n->cpus, n->gpus, n->ranks, n->memory, n->time_ms};

    return dispatch_room(j->core->dispatch, j, &s, true, now);
}

static void describe_hosts(const struct block *k, const struct block_need *lacking, uint64_t now,
                           struct buf *out)
{
    const struct farm_job *j = k->farm_job;
    struct host_amounts most = {0};
    unsigned hosts = 0;

    for (const struct farm_host *p = j->hosts; p < j->hosts + j->count; p++) {
        if (p->host.state == HOST_DOWN)
            continue;
        hosts++;
        farm_host_raise_most(p, &most);
    }
    buf_printf(out, "%u %shost%s with at most %u slot%s", hosts, hosts < j->count ? "working " : "",
               hosts == 1 ? "" : "s", (unsigned)most.slots, most.slots == 1 ? "" : "s");
    if (lacking->memory)
        buf_printf(out, " and %s", amount_of_bytes(most.memory).s);
    if (lacking->gpus && most.gpus)
        buf_printf(out, " and %u GPU%s", (unsigned)most.gpus, most.gpus == 1 ? "" : "s");
    else if (lacking->gpus)
        buf_printf(out, " and no GPU%s%s", *j->why_no_gpus ? ": " : "", j->why_no_gpus);
    if (lacking->time_ms && j->count)
        buf_printf(out, ", for %s",
                   amount_of_us((MAX(j->hosts->host.ends_at, now) - now) * 1000).s);
}

bool block_is_misfit(const struct block *k, uint64_t now, struct block_need *lacking,
                     struct error *why)
{
    const struct block_need *n = &k->need;
    const struct block_need parts[] = {{1, n->cpus, !!n->gpus, 0, 0},
                                       {n->ranks, n->cpus, n->gpus, 0, 0},
                                       {n->ranks, n->cpus, n->gpus, n->memory, 0},
                                       *n};
    struct buf hosts = {0};
    size_t i = 0;

    while (i < COUNT_OF(parts) && holds(k->farm_job, &parts[i], now))
        i++;
    if (i == COUNT_OF(parts))
        return false;
    *lacking = parts[i];
    describe_hosts(k, lacking, now, &hosts);
    error_set(why, "block %s got %s", k->job.id, buf_str(&hosts));
    buf_free(&hosts);
    return true;
}

bool block_has_told_all(const struct block *k)
{
    const struct farm_job *j = k->farm_job;

    for (const struct farm_host *p = j->hosts; p < j->hosts + j->count; p++)
        if (p->host.state == HOST_STARTING)
            return false;
    return !k->need.gpus || j->told_gpus;
}

enum block_verdict block_judge(const struct block *k, const struct block_facts *f, uint64_t now)
{
    const struct farm_job *j = k->farm_job;
    const struct farm_core *core = j->core;

    if (j->failed || j->left ||
        (j->broken_at != NEVER && now - j->broken_at >= core->settings.link_timeout))
        return BLOCK_LOST;
    if (f->tasks || !j->introduced)
        return BLOCK_KEEP;
    if (!f->task_slots_open)
        return f->has_worked ? BLOCK_SPENT : BLOCK_USELESS;
    return now - k->needed_at >= core->options->idle_timeout ? BLOCK_IDLE : BLOCK_KEEP;
}
