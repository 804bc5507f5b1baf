/* Which CPUs a rank gets. The CPUs that the agent may use are those that the scheduler granted.
 * They are divided only if there are as many cores, or hardware threads, as the job has slots on
 * the host: otherwise other jobs may have them too. Nothing here does I/O. */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "lib/util/buf.h"

/* For a run of qtether-topology. */
enum {
    TOPOLOGY_ANSWER_MAX = 1 << 20,
    TOPOLOGY_ANSWER_MS = 10000
};

struct binding {
    cpu_set_t cpus;
};

/* A slot's core, or hardware thread. */
struct core_unit {
    cpu_set_t cpus;
    unsigned numa_node;
    unsigned ranks;     /* that are bound to it */
    unsigned last_step; /* of the latest */
};

struct core_map {
    struct core_unit *units; /* neighbours follow each other */
    unsigned count;
};

/* Whether the counts leave a chance, so that the cores are worth asking for. */
bool binding_may_divide(const cpu_set_t *granted, unsigned slots);

/* Divides GRANTED among SLOTS, by CORES as qtether-topology prints them. Returns how many cores
 * that has. M is empty if it cannot be divided. Free its units. */
unsigned binding_divide(struct core_map *m, const char *cores, const cpu_set_t *granted,
                        unsigned slots);

/* Sets NEAR to the CPUs beside the devices in LIST, by GPUS as qtether-topology prints them. */
void binding_find_near(const char *gpus, const char *list, cpu_set_t *near);

/* Chooses COUNT units for a rank of STEP among those inside WITHIN: the least used, near NEAR, and
 * in one NUMA node, in that order of importance. Sets B. */
void binding_take(struct core_map *m, unsigned step, unsigned count, const cpu_set_t *within,
                  const cpu_set_t *near, struct binding *b);
void binding_give_back(struct core_map *m, const struct binding *b);
