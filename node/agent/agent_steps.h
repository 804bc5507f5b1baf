/* What an agent does for the steps of qtether run, beyond starting their tasks: it holds the
 * sockets of mpi_bootstrap.h, and hands those and the pipes for output files to the step's helper.
 */
#pragma once

#include "node/agent/task.h"

struct steps *steps_new(struct node *n);
void steps_free(struct steps *all);

/* Adds to SPEC and VARIABLES for task number INDEX of STEP's launch, whose environment is GIVEN.
 * Returns false once it has refused the task. */
bool steps_prepare(struct steps *all, const qt_step *step, unsigned index, char *const *given,
                   struct task_spec *spec, struct strv *variables);

/* Ends a client's steps. CLIENT 0 stands for all of that node's. */
void steps_abandon(struct steps *all, unsigned node, unsigned client);
