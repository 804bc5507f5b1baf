/* Which of the job's slots each step holds, and the steps that wait for some. A waiting step is
 * passed over while a later one fits. It does no I/O. */
#pragma once

#include "node/common/node.h"
#include "pe/allocation.h"

struct slots;

/* GRANT may not call back. Its SLOTS are NULL for a waiting step that lost hosts have left no room
 * for. */
struct slots *slots_new(const struct allocation *a,
                        void (*grant)(void *arg, const struct asker *to, const qt_slots *slots),
                        void *arg);

/* Accepts NULL. */
void slots_free(struct slots *s);

/* Grants them now or later. Returns false if the job could never meet the request. */
bool slots_take(struct slots *s, struct asker asker, const qt_take_slots *request);

/* A host that is gone gets no more ranks. One that is silent, or did not come up, gets only those
 * of a step that cannot do without it. */
void slots_note_host(struct slots *s, unsigned node, qt_host_state state);

/* Frees what a client holds or waits for. CLIENT 0 stands for all of that node's. */
void slots_release(struct slots *s, unsigned node, unsigned client);
