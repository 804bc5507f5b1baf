/* Ranks that start together and have one MPI_COMM_WORLD: a step's own, or those of one spawn. It
 * follows them from the preparing of their hosts until their helpers have exited. */
#pragma once

#include "step/controller/held_reports.h"
#include "step/controller/mpi.h"

struct world;

/* As in struct mpi_events. None may destroy a world. */
struct world_events {
    void (*called)(void *arg, struct world *w, unsigned node, const qt_call *call);
    void (*replied)(void *arg, const qt_reply *reply);
    void (*wants_maps)(void *arg, struct world *w);
};

/* What the worlds of a step share. */
struct world_setting {
    struct loop *loop;
    struct timer *advancer;  /* is set whenever world_advance() is due */
    struct reports *reports; /* the first world makes and destroys them */
    const struct world_events *events;
    void *arg;
};

/* FIRST is the step's own world, which outlives the others; or NULL to make that one. */
struct world *world_create(const struct step_spec *spec, struct world_setting *step,
                           struct world *first);

/* Also sends its record to the leader. */
void world_destroy(struct world *w);

void world_advance(struct world *w);
bool world_is_over(const struct world *w);

/* Once it is over: finds its last failures, and appends a line for each way in which ranks failed.
 */
void world_conclude(struct world *w, struct buf *summary);

/* 0 if nothing has failed. */
int world_status(const struct world *w);

/* Whether it has failed in a way that ends the whole step. */
bool world_is_doomed(const struct world *w);

/* For a failure that is no rank's and no host's. WORDS are printed, unless they are NULL. */
void world_fail(struct world *w, int status, const char *words);

/* Gives W the status of FAILED, unless it has one. */
void world_inherit_failure(struct world *w, const struct world *failed);

void world_signal(struct world *w, int sig);

/* From now on, ranks that have not started are not waited for. */
void world_interrupt(struct world *w, int sig);

/* As ranks_end(). */
void world_end(struct world *w, int sig);

/* Of --timeout, in ms; NEVER once that no longer applies. The second ends the ranks for it. */
uint64_t world_time_left(const struct world *w);
void world_time_out(struct world *w);

/* Fails, and waits for the ranks no longer. R may be NULL. After the second, the job is out of
 * reach and the world is over. */
void world_abandon(struct world *w, const struct report *r);
void world_disconnect(struct world *w, const struct report *r);

/* The first appends what completes "it waits for", if anything. The second tells the leader. */
void world_describe_wait(const struct world *w, struct buf *words);
void world_tell_wait(struct world *w, struct buf *words);

const struct step_spec *world_spec(const struct world *w);
struct mpi *world_mpi(const struct world *w);
struct output *world_output(const struct world *w);
