/* A running farm's tasks as a task_view. */
#pragma once

#include "farm/control/state_list.h"
#include "farm/controller/farm_job.h"
#include "lib/util/hashmap.h"

struct live_states {
    struct task_view view;
    const struct farm_core *core; /* private */
    struct hashmap hosts;         /* private */
};

/* S must not be moved, and is valid for this turn of the loop. */
void live_states_take(struct live_states *s, const struct farm_core *core);
void live_states_free(struct live_states *s);
