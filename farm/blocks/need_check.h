/* Before a farm begins: whether a block can be had for each of its tasks. */
#pragma once

#include "farm/controller/task_table.h"
#include "plugin/common/block_request.h"

/* It blocks. ERR names the first task of a need that is refused. A task that is added later is held
 * to the limits in WISH, which must outlive TASKS. */
int need_check_tasks(struct task_table *tasks, const struct block_wish *wish, struct error *err);

/* Asks about the COUNT NEEDS, which it reorders, in a bounded number of calls. Any that those do
 * not reach count as granted. Sets *REFUSED with BLOCK_REFUSED. */
enum block_answer need_check(struct block_need *needs, size_t count, const struct block_wish *wish,
                             struct block_need *refused, struct error *err);
