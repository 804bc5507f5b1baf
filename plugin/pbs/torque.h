/* Recognising Torque. It passes for PBS in its variables and commands, but a task that calls
 * tm_publish() crashes its pbs_mom, so nothing of ours may start there. */
#pragma once

#include <stdbool.h>

#include "lib/util/error.h"

#define TORQUE_UNSUPPORTED "Torque is not supported, since qtether's tasks would crash its pbs_mom"

/* Whether the PBS job around this process is Torque's. Reads only the environment. */
bool torque_runs_job(void);

/* Whether PATH, a command such as qsub, is Torque's. It may block. */
bool torque_owns_command(const char *path);

/* Fails, saying so, if the commands that pbs_program() gives are Torque's. It may block. */
int torque_refuse(struct error *err);
