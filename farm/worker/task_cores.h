/* Which CPUs a task with slots of its own gets: those slots' cores, by the rule of binding.h. */
#pragma once

#include <pthread.h>

#include "lib/wire/farm.h"
#include "node/agent/binding.h"

/* Set the first two, and zero the rest. Free the map's units. */
struct task_cores {
    unsigned slots; /* of the job on this host; 0 to bind nothing */
    pthread_mutex_t lock;
    bool divided;
    struct core_map map;
};

/* Returns false if the task is not to be bound. PLACEMENT may be NULL. It is for a task's thread,
 * since the first call that may bind runs qtether-topology. */
bool task_cores_find(struct task_cores *c, const qt_placement *placement, cpu_set_t *cpus);
