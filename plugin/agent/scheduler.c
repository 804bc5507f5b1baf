#include "plugin/agent/scheduler.h"

#include "plugin/gridengine/gridengine.h"
#include "plugin/local/local.h"

const struct scheduler *scheduler_of(enum scheduler_kind kind)
{
    return kind == SCHEDULER_GRIDENGINE ? &gridengine_scheduler : &local_scheduler;
}
