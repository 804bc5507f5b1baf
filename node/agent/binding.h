/* Binding a rank to the CPUs of its slots. The CPUs that the agent may use are those that the
 * scheduler granted. They are taken to be the job's alone only if there are as many cores, or
 * hardware threads, as the job has slots on the host; otherwise nothing is bound. */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct binding {
    unsigned host_slots;
    const unsigned *slots; /* the rank's, numbered from 0 */
    unsigned slot_count;
};

struct binding_cpu {
    unsigned number, package;
    unsigned core; /* the lowest number among its core's threads */
};

/* Sets CHOSEN from the COUNT granted CPUS, which it sorts. Returns false for no binding. */
bool binding_choose(const struct binding *b, struct binding_cpu *cpus, unsigned count,
                    cpu_set_t *chosen);

/* Binds the calling process. It reads files but does not allocate, so it is for a new child. */
void binding_apply(const struct binding *b);
