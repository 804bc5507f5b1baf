/* Spawns on their way to slots. Each is a step of its own in the leader's table.
 *
 * Ranks that have disconnected hold their slots a little longer, so a spawn waits for some seconds.
 * It fails at once if the ranks that ask for it leave no room. */
#pragma once

#include "lib/util/loop.h"
#include "step/controller/call_origin.h"
#include "step/controller/spawn_plan.h"

struct spawn_queue;

/* FIRST and OPS are borrowed. GRANTED gets the ARG of OPS, and starts the world of a plan, which it
 * owns until spawn_queue_give_back(). The caller has its reply after that. */
struct spawn_queue *spawn_queue_create(struct loop *loop, const struct step_spec *first,
                                       const struct call_ops *ops,
                                       void (*granted)(void *arg, struct spawn_plan *plan));
void spawn_queue_destroy(struct spawn_queue *q);

void spawn_queue_add(struct spawn_queue *q, const struct call_origin *from, const qt_call *call);

/* Give it every message that the client receives. */
void spawn_queue_handle(struct spawn_queue *q, const qt_msg *msg);

/* Frees its slots, and PLAN. */
void spawn_queue_give_back(struct spawn_queue *q, struct spawn_plan *plan);

/* Fails those that wait, and all that follow. */
void spawn_queue_close(struct spawn_queue *q);
