/* What qtether-step does itself. */
#pragma once

#include "step/common/step_helper.h"

/* Checks the program and the directory before the ranks start, and keeps the copies of --bcast. */
extern const struct step_service stage_service;

/* Writes the files of --output and --error. */
extern const struct step_service files_service;

/* Runs ARGV to its end on a terminal, and returns a wait status. MODES is NULL but for a session of
 * ssh's, whose terminal has those modes (terminal.h) and hangs up when the caller leaves. */
int run_on_terminal(char **argv, const char *modes);

/* For a stage that fails with ERRNUM on a path. */
enum cause stage_cause(int errnum);
