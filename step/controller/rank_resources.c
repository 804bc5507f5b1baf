#include "step/controller/rank_resources.h"

/* Whether the host's cores are the job's alone is for its agent to see. */
static bool wants_binding(const struct step_spec *spec, const struct layout_host *host)
{
    const struct run_options *o = spec->options;

    if (!host->slot_numbers || step_hosts_share_a_machine(spec))
        return false;
    if (o->bind == BIND_AUTO)
        return !job_is_local(spec->job) && host->rank_count * o->cpus_per_task == host->slots;
    return o->bind == BIND_SLOTS;
}

void rank_resources_describe(const struct step_spec *spec, const struct layout_host *host,
                             unsigned first, unsigned count, qt_step *step)
{
    size_t each = spec->options->cpus_per_task;

    step->host_slots = host->slots;
    if (!wants_binding(spec, host))
        return;
    step->bind = QT_BIND_SLOTS;
    step->slots.slots_len = (u_int)(count * each);
    step->slots.slots_val = (u_int *)host->slot_numbers + first * each;
}
