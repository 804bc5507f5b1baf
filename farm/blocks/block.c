#include "farm/blocks/block.h"

#include <string.h>

#include "lib/job/hostname.h"

struct block_facts block_facts(const struct block *k, uint64_t now)
{
    const struct farm_job *j = k->farm_job;
    struct block_facts f = {0};

    for (const struct farm_host *p = j->hosts; p < j->hosts + j->count; p++) {
        const struct dispatch_host *h = &p->host;
        bool barred = host_health_is_aside(h->health) && !host_health_admits(h->health, now);
        bool usable = h->state != HOST_DOWN && !barred;
        bool has_time = dispatch_has_time(j->core->dispatch, h, now);
        bool open = usable && has_time && !h->closed;
        unsigned idle =
            open && h->state != HOST_RESTING ? h->task_slots - MIN(h->count, h->task_slots) : 0;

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
