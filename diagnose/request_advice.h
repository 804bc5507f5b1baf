/* What a group of a farm's tasks should ask for, judging by what it has used. No recorded attempt
 * would have been ended under the advice. */
#pragma once

#include <stdbool.h>

#include "lib/util/json.h"

/* Of one rank, and the most over the group's attempts. 0 where it is not stated or not known. */
struct group_amounts {
    uint64_t cpus, memory, time_ms;
};

/* How a group's attempts have fared with its memory, or with its time. */
struct limit_history {
    uint64_t ended_at; /* the highest amount at which one was ended for it, or 0 */
    bool is_open;      /* that happened in the journal's last run */
    bool is_unsure;    /* one may have needed more than the journal shows */
};

struct group_usage {
    struct group_amounts asked;
    uint64_t succeeded;
    uint64_t peak_bytes, longest_ms, most_cpu_ms;
    double mean_cpus, most_cpus;
    bool cpus_known;      /* an attempt was long enough for those two */
    bool peak_is_partial; /* one stated no memory, so only its largest process was measured */
    struct limit_history memory, time;
};

/* An object with those of "cpus", "memory" and "time" that should change notably, each as
 * "value", which a task file accepts, and "because". NULL if there is none. */
json_t *request_advice(const struct group_usage *u);
