#include "plugin/scheduler.h"

#include "plugin/gridengine/start/ge_start.h"
#include "plugin/local/local.h"
#include "plugin/pbs/start/pbs_start.h"

const struct scheduler *scheduler_of(enum scheduler_kind kind)
{
    if (kind == SCHEDULER_PBS)
        return &pbs_scheduler;
    return kind == SCHEDULER_GRIDENGINE ? &gridengine_scheduler : &local_scheduler;
}
