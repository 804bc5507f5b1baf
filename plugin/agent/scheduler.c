#include "plugin/agent/scheduler.h"

#include "plugin/gridengine/gridengine.h"
#include "plugin/local/local.h"
#include "plugin/pbs/pbs.h"

const struct scheduler *scheduler_of(enum scheduler_kind kind)
{
    if (kind == SCHEDULER_PBS)
        return &pbs_scheduler;
    return kind == SCHEDULER_GRIDENGINE ? &gridengine_scheduler : &local_scheduler;
}
