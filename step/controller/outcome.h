/* How a step went: its exit status, and which ranks failed, how and where. */
#pragma once

#include "step/controller/layout.h"

struct step_outcome;

struct step_outcome *outcome_create(const struct layout *layout);
void outcome_destroy(struct step_outcome *o);

/* The step has failed as a whole, or in a way that was told elsewhere. The first failure of any
 * kind gives the exit status. */
void outcome_fail(struct step_outcome *o, int status);

/* RANK has failed, unless that is known already. HOW completes "rank 3 on n2: ". */
void outcome_rank_failed(struct step_outcome *o, unsigned rank, int status, const char *how, ...)
    PRINTF_LIKE(4, 5);

/* The same, but this is the cause behind what is known already, and replaces it. */
void outcome_rank_explained(struct step_outcome *o, unsigned rank, int status, const char *how);

/* RANK was ended because the step had failed. */
void outcome_rank_ended_by_us(struct step_outcome *o, unsigned rank);

/* 0 if nothing has failed. */
int outcome_status(const struct step_outcome *o);

/* Returns the rank whose failure gave the status, and appends to FIRST how it failed; or returns
 * -1. FOLLOWED gets a line for each way in which the others did. */
long outcome_tell_first_apart(const struct step_outcome *o, struct buf *first,
                              struct buf *followed);

/* A line for each way in which ranks failed, the earliest first. */
void outcome_summarize(const struct step_outcome *o, struct buf *out);
