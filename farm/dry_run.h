/* qtether farm --dry-run. */
#pragma once

#include "farm/controller/task_table.h"

/* Prints the tasks that would run, and returns the exit status. */
int farm_dry_run(struct task_table *tasks);
