/* The owner's clients on hosts outside the job, as for qtether run --job.
 *
 * A guest makes a key, leaves the fingerprint in the state directory (key_drop.h), and calls with
 * the ticket's key to have it looked for. It then calls with its own, as often as its connection
 * breaks, and is a client like any other. */
#pragma once

#include "node/common/node.h"

struct guests *guests_new(struct node *n);

/* Accepts NULL. */
void guests_free(struct guests *all);

/* Takes C, whose HELLO had a guest's NUMBER, and answers it. */
void guests_look_for(struct guests *all, struct conn *c, unsigned number);
