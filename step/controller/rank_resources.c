#include "step/controller/rank_resources.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/device_list.h"
#include "lib/util/text.h"

/* JOB/STEP/NODE/RANK/LOCAL-RANK/SLOTS/DEVICES, in a rank that has anything to lend. */
#define PARENT_VARIABLE "QTETHER_PARENT"

struct enclosing_rank rank_resources_enclosing(const struct job *job)
{
    struct enclosing_rank r = {0};
    unsigned *fields[] = {&r.place.step,       &r.place.node, &r.place.rank,
                          &r.place.local_rank, &r.slots,      &r.devices};
    struct strv words = {0};

    strv_split(&words, getenv(PARENT_VARIABLE) ?: "", "/");

    bool sound = words.count == 1 + COUNT_OF(fields) && !strcmp(words.v[0], job->id);
    for (size_t i = 0; sound && i < COUNT_OF(fields); i++) {
        uint64_t number = 0;

        sound = text_uint(words.v[i + 1], UINT32_MAX, &number);
        *fields[i] = (unsigned)number;
    }
    strv_free(&words);
    return sound ? r : (struct enclosing_rank){0};
}

void rank_resources_pack_parent(const struct job *job, const struct enclosing_rank *r,
                                struct buf *out)
{
    buf_printf(out, PARENT_VARIABLE "=%s/%u/%u/%u/%u/%u/%u%c", job->id, r->place.step,
               r->place.node, r->place.rank, r->place.local_rank, r->slots, r->devices, 0);
}

static bool shares_slots(const struct run_options *o)
{
    return o->overlap || o->shares_slots;
}

const char *rank_resources_why_unbound(const struct step_spec *spec)
{
    if (spec->options->bind != BIND_SLOTS)
        return NULL;
    if (step_hosts_share_a_machine(spec))
        return "the local hosts share one machine";
    if (shares_slots(spec->options))
        return "the step has no slots of its own";
    return spec->layout->oversubscribed ? "there are more ranks than slots" : NULL;
}

/* Whether the host's cores are the job's alone is for its agent to see. */
static qt_bind binding_on(const struct step_spec *spec, const struct layout_host *host)
{
    const struct run_options *o = spec->options;
    bool is_inside = spec->grant->slots->within_parent;
    uint64_t taken = (uint64_t)host->rank_count * o->cpus_per_task;
    bool has_own_slots = !shares_slots(o) && taken <= host->slots;

    if (o->bind == BIND_NONE || step_hosts_share_a_machine(spec))
        return QT_BIND_NONE;
    if (has_own_slots && o->bind == BIND_SLOTS)
        return QT_BIND_SLOTS_OR_SAY;
    if (has_own_slots && (is_inside ? taken == spec->grant->inside.slots
                                    : taken == host->slots && !job_is_local(spec->job)))
        return QT_BIND_SLOTS;
    return is_inside || o->gpus_per_task ? QT_BIND_LOOSELY : QT_BIND_NONE;
}

void rank_resources_describe(const struct step_spec *spec, const struct layout_host *host,
                             qt_step *step)
{
    step->bind = binding_on(spec, host);
    step->host_slots = host->slots;
    step->slots_each = spec->options->cpus_per_task;
    step->memory_each = spec->options->reserved.memory_each;
    step->has_devices = spec->options->gpus_per_task;
    step->parent = spec->grant->slots->within_parent ? spec->grant->inside.place : (qt_parent){0};
}

void rank_resources_pack_devices(const char *list, const unsigned *numbers, size_t first,
                                 size_t count, struct buf *out)
{
    struct strv ids = {0};
    struct buf chosen = {0};

    strv_split(&ids, list, ",");
    for (size_t i = first; i < first + count; i++) {
        size_t number = numbers ? numbers[i] : i;

        if (number < ids.count)
            buf_printf(&chosen, "%s%s", chosen.len ? "," : "", ids.v[number]);
    }
    device_list_pack_variables(buf_str(&chosen), out);
    buf_free(&chosen);
    strv_free(&ids);
}

/* A step that overlaps others was given no numbers, and has each host's first devices. */
static void pack_devices(const struct step_spec *spec, const struct layout_host *host,
                         unsigned local_rank, struct buf *out)
{
    const qt_slots *slots = spec->grant->slots;
    size_t each = spec->options->gpus_per_task;
    size_t before = (size_t)(host->ranks - spec->layout->by_host) * each;
    bool has_numbers = before + (local_rank + 1) * each <= slots->devices.devices_len;

    rank_resources_pack_devices(spec->grant->room->devices->v[host->node - 1],
                                has_numbers ? slots->devices.devices_val + before : NULL,
                                local_rank * each, each, out);
}

void rank_resources_pack_variables(const struct step_spec *spec, unsigned rank, struct buf *out)
{
    const struct run_options *o = spec->options;
    const struct layout_rank *r = &spec->layout->ranks[rank];
    const struct layout_host *host = &spec->layout->hosts[r->host];
    char *const *display = o->x11 ? spec->grant->displays->v + 2 * (size_t)(host->node - 1) : NULL;
    struct enclosing_rank own = {{spec->number, host->node, rank, r->local_rank},
                                 o->shares_slots ? 0 : o->cpus_per_task,
                                 o->gpus_per_task};

    if (o->gpus_per_task)
        pack_devices(spec, host, r->local_rank, out);
    if (display && *display[0])
        buf_printf(out, "DISPLAY=%s%cXAUTHORITY=%s%c", display[0], 0, display[1], 0);
    if (!o->overlap && (!o->shares_slots || o->gpus_per_task))
        rank_resources_pack_parent(spec->job, &own, out);
}
