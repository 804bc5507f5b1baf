/* The one task that an rsh session may run: Grid Engine's qrsh_starter, for the spool directory in
 * which the shepherd started us. Nothing that the peer sends chooses the program. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/util/error.h"
#include "lib/util/task_pipes.h"
#include "plugin/gridengine/rsh/rsh.h"

/* Starts qrsh_starter on pipes or on a TERMINAL, whose other ends are put in PIPES.
 * Stream 0 stays closed if the launch wants no input, and stream 2 with a terminal. STATUS_FILE is
 * removed, since qrsh_starter appends to it. Returns the pid, or -1. */
pid_t rsh_task_start(const char *spool, const char *status_file, const rsh_launch *launch,
                     bool terminal, struct task_pipes *pipes, struct error *err);

/* qrsh_starter gives its terminal to the command only after starting it, and a command that was
 * quicker has been stopped. Continues that, or returns false if it is too early. */
bool rsh_task_took_terminal(int terminal, pid_t starter);

/* The task's wait status, once qrsh_starter has ended with STARTER_STATUS. */
int rsh_task_status(const char *status_file, int starter_status);

/* Sets the wait status that the shepherd will read. */
void rsh_task_record(const char *status_file, int status);
