/* Tells the agent which tasks run, when it asks for qtether status. See QT_LAUNCH_LISTS_TASKS. */
#pragma once

#include <poll.h>

#include "farm/worker/task_pool.h"

struct status_answer {
    int fd; /* -1 if nobody can ask */
    struct buf unsent;
};

/* Before any descriptor is opened. */
void status_answer_open(struct status_answer *l);
void status_answer_close(struct status_answer *l);

struct pollfd status_answer_wait(const struct status_answer *l);

/* When that wait is over. It does not block. POOL may be NULL. */
void status_answer_serve(struct status_answer *l, struct task_pool *pool);
