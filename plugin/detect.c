/* Questions that go to every scheduler's detect facet. */
#include <stdlib.h>

#include "lib/util/text.h"
#include "plugin/scheduler.h"

const char *scheduler_name(enum scheduler_kind kind)
{
    return (unsigned)kind < SCHEDULER_COUNT ? scheduler_detect(kind)->name : "unknown";
}

bool job_of_scheduler(struct job *job)
{
    const struct scheduler_detect *found = NULL;

    *job = (struct job){0};
    for (unsigned kind = SCHEDULER_LOCAL + 1; kind < SCHEDULER_COUNT; kind++) {
        struct job other;

        if (scheduler_detect(kind)->find_job(&other) &&
            !(found && found->is_certain && found->is_certain())) {
            found = scheduler_detect(kind);
            *job = other;
        }
    }
    return found;
}

bool job_from_environment(struct job *job)
{
    return local_detect.find_job(job) || job_of_scheduler(job);
}

void job_find_variables(void)
{
    struct job job;
    bool found = job_from_environment(&job);

    for (unsigned kind = 0; !found && kind < SCHEDULER_COUNT; kind++)
        found = scheduler_detect(kind)->find_variables && scheduler_detect(kind)->find_variables();
}

void job_restore_variables(const struct job *job, struct strv *env)
{
    if (scheduler_detect(job->scheduler)->restore_variables)
        scheduler_detect(job->scheduler)->restore_variables(job, env);
}

enum caller_role scheduler_caller_role(void)
{
    enum caller_role worst = CALLER_ORDINARY;

    for (unsigned kind = 0; kind < SCHEDULER_COUNT; kind++) {
        const struct scheduler_detect *s = scheduler_detect(kind);
        enum caller_role role = s->caller_role ? s->caller_role() : CALLER_ORDINARY;

        worst = MAX(worst, role);
    }
    return worst;
}

bool scheduler_script_has_ended(void)
{
    for (unsigned kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (scheduler_detect(kind)->script_has_ended && scheduler_detect(kind)->script_has_ended())
            return true;
    return false;
}

bool scheduler_is_job_variable(const char *entry)
{
    for (unsigned kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (job_variable_is_listed(entry, scheduler_detect(kind)->job_variables))
            return true;
    return false;
}

const char *scheduler_pe(void)
{
    const char *pe = NULL;

    for (unsigned kind = 0; kind < SCHEDULER_COUNT && !pe; kind++)
        if (scheduler_detect(kind)->pe_variable)
            pe = getenv(scheduler_detect(kind)->pe_variable);
    return pe;
}

/* Grid Engine has "undefined" outside an array. */
const char *scheduler_array_task(void)
{
    for (unsigned kind = 0; kind < SCHEDULER_COUNT; kind++) {
        const char *name = scheduler_detect(kind)->array_variable;
        const char *value = name ? getenv(name) : NULL;

        if (value && text_uint(value, UINT64_MAX, &(uint64_t){0}))
            return value;
    }
    return "";
}
