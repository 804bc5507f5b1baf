/* The leader's record of the job's steps: which wait, what each holds and has used, and which
 * hosts may get new ranks. A waiting step is passed over while a later one fits. A step is known
 * by the client that runs it. This does no I/O and reads no clock. */
#pragma once

#include "node/common/node.h"
#include "pe/resources.h"

/* Past either bound, the steps that ended first are forgotten. */
enum {
    STEP_TABLE_ENDED_MAX = 1000,
    STEP_TABLE_ENDED_HOSTS_MAX = 1 << 18 /* of all ended steps together */
};

struct step_table;

/* A step goes down this list. One that ends while it waits leaves no record. */
enum step_state {
    STEP_WAITING,
    STEP_RUNNING,
    STEP_ENDED
};

struct step_host {
    unsigned node, ranks;
};

struct step_record {
    unsigned id; /* from 1, in the order of asking */
    enum step_state state;
    char *command; /* the start of it */
    unsigned ranks;
    struct step_host *hosts; /* none while it waits */
    unsigned host_count;
    struct resource_share share; /* no units unless it runs, and does not overlap others */
    uint64_t started_at, ended_at;
    qt_step_usage usage; /* zero until its client reports it */
};

/* Takes over RESOURCES. GRANT may not call back. Its SLOTS are NULL for a step that the job, or
 * what is left of it, can never hold. */
struct step_table *step_table_create(struct resources *resources,
                                     void (*grant)(void *arg, const struct asker *to,
                                                   const qt_slots *slots),
                                     void *arg);

/* Accepts NULL. */
void step_table_destroy(struct step_table *t);

/* A new step, for which GRANT is called once, now or later. */
void step_table_ask(struct step_table *t, struct asker asker, const qt_take_slots *request,
                    uint64_t now_ms);

void step_table_note_usage(struct step_table *t, struct asker asker, const qt_step_usage *usage);

/* Ends a client's steps, and frees what they hold. CLIENT 0 stands for all of that node's. */
void step_table_client_gone(struct step_table *t, unsigned node, unsigned client, uint64_t now_ms);

/* A host that is gone gets no more ranks. One that is silent, or did not come up, gets only those
 * of a step that cannot do without it. */
void step_table_note_host(struct step_table *t, unsigned node, qt_host_state state,
                          uint64_t now_ms);

/* The first record, or the one after PREVIOUS; or NULL. Ended steps come first, as they ended, and
 * then the others by id. A record lasts until the table is next changed. */
const struct step_record *step_table_next(const struct step_table *t,
                                          const struct step_record *previous);
