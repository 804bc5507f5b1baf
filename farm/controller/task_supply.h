/* Takes tasks from the table to the dispatcher, no faster than their records can be written. */
#pragma once

#include "farm/controller/farm_job.h"

/* For dispatch_new(), with the core as its argument. */
extern const struct dispatch_ops task_supply_dispatch_ops;

/* Hands over the tasks that are to be placed. */
void task_supply_place(struct farm_core *core);

/* Ends some more of those that are skipped or cancelled. */
void task_supply_drop(struct farm_core *core);

/* Whether any task has yet to end. */
bool task_supply_has_more(const struct farm_core *core);
