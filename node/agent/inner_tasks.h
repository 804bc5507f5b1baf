/* Asks a task that runs others, as a farm's worker does, what those are. See QT_LAUNCH_LISTS_TASKS.
 */
#pragma once

#include "lib/util/json.h"
#include "lib/util/loop.h"

struct inner_tasks;

/* Sets *THEIRS, for the caller to give to the task and close. Returns NULL with errno. */
struct inner_tasks *inner_tasks_new(struct loop *loop, int *theirs);

/* Each of these accepts NULL. */
void inner_tasks_free(struct inner_tasks *t);

/* Forgets the last answer. ANSWERED is called for the next, or when none can come any more. */
void inner_tasks_ask(struct inner_tasks *t, void (*answered)(void *arg), void *arg);

bool inner_tasks_awaited(const struct inner_tasks *t);

/* An array, or NULL while there is no answer. */
const json_t *inner_tasks_list(const struct inner_tasks *t);
