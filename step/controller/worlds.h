/* The worlds of a step: its own ranks, and those that they spawn. A failure in one is a failure of
 * the first, and the calls of their MPI servers (step_msg.x) are answered here. */
#pragma once

#include "step/controller/world.h"

struct worlds;

/* Starts the first. SETTING has its loop and advancer, and gets the rest. */
struct worlds *worlds_create(const struct step_spec *spec, struct world_setting *setting);
void worlds_destroy(struct worlds *all);

/* The first world, or the one after PREVIOUS; or NULL. Only the next two calls add or remove any.
 */
struct world *worlds_next(const struct worlds *all, const struct world *previous);

#define WORLDS_FOREACH(w, all)                                                                     \
    for (struct world * (w) = worlds_next(all, NULL); (w); (w) = worlds_next(all, w))

/* Give it every message that the client receives. */
void worlds_handle(struct worlds *all, const qt_msg *msg);
void worlds_advance(struct worlds *all);

/* The step has failed: ends every rank, and spawns no more. */
void worlds_end(struct worlds *all, int sig);

bool worlds_are_over(const struct worlds *all);

/* As world_conclude(), for all that there have been. */
void worlds_conclude(struct worlds *all, struct buf *summary);
