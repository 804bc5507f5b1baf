/* What the placement options ask of this job's allocation. */
#pragma once

#include "lib/wire/proto.h"
#include "pe/allocation.h"
#include "pe/plan.h"
#include "step/controller/run_options.h"

struct rank_request {
    struct plan plan;
    unsigned host_count; /* in the allocation; the length of each array */
    unsigned *slots;     /* what -c divides: the allocation's CPUs */
    unsigned *limits;    /* the plan's */
    unsigned *ranks_on;  /* where the ranks go if no other step is running */
};

/* What a step can be placed on. */
struct rank_room {
    const struct allocation *allocation;
    const struct strv *lost;    /* the hosts that the job has given up */
    const char *rule;           /* the scheduler's allocation rule */
    const struct strv *devices; /* each host's list; needed only with --gpus-per-task */

    /* What the rank has inside which the step is started; else zeros. */
    unsigned own_host, own_slots, own_devices;
};

/* Fails if the job can never hold the step, and ERR then says what was asked and what was granted.
 * Free R in either case. */
int rank_request_make(struct rank_request *r, const struct run_options *o,
                      const struct rank_room *room, struct error *err);

/* What to ask the leader for. It borrows from R and COMMAND. */
qt_take_slots rank_request_to_wire(const struct rank_request *r, const struct run_options *o,
                                   char *command);
void rank_request_free(struct rank_request *r);
