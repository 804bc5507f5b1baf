/* What a SPAWN call makes of the step's options: a request for slots, and once those are granted
 * the spec of a new world. */
#pragma once

#include "step/controller/spec.h"

struct spawn_plan;

/* How many ranks like those of SPEC the job could hold. */
unsigned spawn_plan_universe(const struct step_spec *spec);

/* For the step's spawn NUMBER, which a rank of PARENT asks for through the interface MPI. Only
 * FIRST, the step's own spec, is borrowed. Returns NULL with ERR if the job could never hold it. */
struct spawn_plan *spawn_plan_create(const struct step_spec *first, const struct step_spec *parent,
                                     unsigned mpi, unsigned number, const qt_call *call,
                                     struct error *err);
void spawn_plan_destroy(struct spawn_plan *p);

unsigned spawn_plan_ranks(const struct spawn_plan *p);

/* Whether it would fit if the job had nothing but BUSY[I] ranks on each host I. If so, that is
 * where it goes when it overlaps. */
bool spawn_plan_fits_beside(struct spawn_plan *p, const unsigned *busy);

/* The result borrows from P. */
qt_take_slots spawn_plan_request(struct spawn_plan *p, bool overlaps);

/* Lays the ranks out. The spec is complete from then on. */
void spawn_plan_grant(struct spawn_plan *p, const qt_slots *slots);
const struct step_spec *spawn_plan_spec(const struct spawn_plan *p);
