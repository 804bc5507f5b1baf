/* One attempt of a farm's task, as its journal tells it. It points into its record. */
#pragma once

#include "farm/controller/farm_task.h"
#include "lib/util/json.h"

struct journal_attempt {
    const json_t *record;
    uint64_t id;
    const char *name, *host;   /* either may be "" */
    enum task_outcome outcome; /* OUTCOMES if its run's records end before it does */
    bool again;
    unsigned run;            /* from 1 */
    uint64_t from_ms, to_ms; /* since the run began */
    uint64_t cpus, ranks;    /* at least 1 */
};
