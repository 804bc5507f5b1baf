/* An added task that its caller follows as if it were a child: its output and its status come back,
 * and a signal cancels it. The output passes through files beside the journal. The calls block. */
#pragma once

#include "farm/control/control_call.h"

struct awaited_task {
    const char *journal;
    char *files[2]; /* for stdout and stderr; NULL where the task has its own */
};

/* Has TASK, the object, write to those files. Free T either way. */
int awaited_task_prepare(struct awaited_task *t, const char *journal, json_t *task,
                         struct error *err);

/* Returns the task's status as a shell gives it, or -1. */
int awaited_task_follow(struct awaited_task *t, struct control_call *call, uint64_t id,
                        struct error *err);

/* Removes the files. Accepts a zeroed one. */
void awaited_task_free(struct awaited_task *t);
