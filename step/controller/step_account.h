/* What the job's leader is told of a step: what it waits for, and at its end how it went and what
 * its ranks have used. */
#pragma once

#include "step/controller/outcome.h"
#include "step/controller/spec.h"

struct step_account;

struct step_account *step_account_create(const struct step_spec *spec, uint64_t now_ms);
void step_account_destroy(struct step_account *a);

void step_account_exited(struct step_account *a, unsigned rank, const qt_exited *exited);

/* Before the step has failed: a REPORT that may turn out to be the cause, or the WORDS for a
 * failure of the step as a whole. */
void step_account_report(struct step_account *a, const struct report *report);
void step_account_blame(struct step_account *a, const char *words);

/* WORDS complete "it waits for", or are empty. They are sent only if they are news. */
void step_account_waits(struct step_account *a, const char *words);

/* After the loop. It waits until the leader has the record, since the job may end at once. That of
 * spawned ranks is only sent, and so may be closed on the loop. */
void step_account_close(struct step_account *a, const struct step_outcome *outcome,
                        uint64_t now_ms);
