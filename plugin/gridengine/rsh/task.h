/* The one task that an rsh session may run: Grid Engine's qrsh_starter, for the spool directory in
 * which the shepherd started us. Nothing that the peer sends chooses the program. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* Starts qrsh_starter on pipes, whose other ends are put in FDS, non-blocking; FDS[0] is -1 without
 * WANTS_INPUT. STATUS_FILE is removed, since qrsh_starter appends to it. Returns the pid, or -1. */
pid_t rsh_task_start(const char *spool, const char *status_file, bool shell, bool wants_input,
                     int fds[3], struct error *err);

/* The task's wait status, once qrsh_starter has ended with STARTER_STATUS. */
int rsh_task_status(const char *status_file, int starter_status);

/* Sets the wait status that the shepherd will read. */
void rsh_task_record(const char *status_file, int status);
