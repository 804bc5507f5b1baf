/* The leader's record of the job's steps: which wait, what each holds, and which
 * hosts may get new ranks. A waiting step is passed over while a later one fits. A step is known
 * by the client that runs it. One that was started inside a rank borrows that rank's slots and
 * devices before it takes free ones. This does no I/O and reads no clock.
 *
 * A farm's gateway asks for a step for each task that states its resources. A qtether run may adopt
 * it, and it then lasts until both have let go. */
#pragma once

#include "node/common/node.h"
#include "pe/resources.h"

struct step_table;

enum step_state {
    STEP_WAITING,
    STEP_RUNNING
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
    uint64_t since;              /* of its state */
    char *waits_for;             /* as its client last said, or NULL */
    unsigned spawned_by;         /* a step, or 0 */
    bool of_guest, writes_files;
    bool of_farm, is_adopted;
    char *end; /* what its adopter has said of that, or NULL */
};

/* None may change the table. */
struct step_table_ops {
    void (*grant)(void *arg, const struct asker *to, const struct step_record *step,
                  const qt_slots *slots);

    /* The job, or what is left of it, can never hold the step; or not before the end of a step that
     * waits for this one. */
    void (*refuse)(void *arg, const struct asker *to, bool waits_for_itself);

    /* The client of a running step is gone. */
    void (*left)(void *arg, const struct step_record *step);
};

/* Takes over RESOURCES. */
struct step_table *step_table_create(struct resources *resources, const struct step_table_ops *ops,
                                     void *arg);

/* Accepts NULL. */
void step_table_destroy(struct step_table *t);

/* Before any step asks for them. */
void step_table_add_devices(struct step_table *t, unsigned host, unsigned count);

/* A new step, or an adoption. GRANT or REFUSE is called once, now or later. */
void step_table_ask(struct step_table *t, struct asker asker, const qt_take_slots *request,
                    uint64_t now_ms);

void step_table_note_wait(struct step_table *t, struct asker asker, const char *waits_for);

/* Keeps a copy of END if step ID is a farm's, and returns whether it is. */
bool step_table_note_end(struct step_table *t, unsigned id, const char *end);

/* Ends a client's steps, and frees what they hold. CLIENT 0 stands for all of that node's. */
void step_table_client_gone(struct step_table *t, unsigned node, unsigned client, uint64_t now_ms);

/* The same for the one step, waiting or running, that was asked for with ASKER's tag. */
void step_table_give_back(struct step_table *t, struct asker asker, uint64_t now_ms);

/* A host that is gone gets no more ranks. One that is silent, or did not come up, gets only those
 * of a step that cannot do without it. */
void step_table_note_host(struct step_table *t, unsigned node, qt_host_state state,
                          uint64_t now_ms);

/* The first record, or the one after PREVIOUS; or NULL. They come by id.
 * A record lasts until the table is next changed. */
const struct step_record *step_table_next(const struct step_table *t,
                                          const struct step_record *previous);
const struct step_record *step_table_find(const struct step_table *t, unsigned id);

unsigned step_table_last_id(const struct step_table *t);
