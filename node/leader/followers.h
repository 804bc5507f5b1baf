/* The clients that follow a step of another's, and wait to be told how it has ended. */
#pragma once

#include "node/leader/leader.h"
#include "node/leader/step_table.h"

struct followers *followers_new(struct leader *l);

/* Accepts NULL. */
void followers_free(struct followers *all);

/* For FOLLOW_STEP. A client follows one step. */
void followers_add(struct followers *all, struct asker asker, unsigned step);

void followers_step_started(struct followers *all, const struct step_record *step);
void followers_step_ended(struct followers *all, unsigned step, unsigned status);

/* CLIENT 0 stands for all of that node's. */
void followers_forget(struct followers *all, unsigned node, unsigned client);
