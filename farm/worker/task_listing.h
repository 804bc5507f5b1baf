/* Tells the agent which tasks run, when it asks for qtether status. See QT_LAUNCH_LISTS_TASKS. */
#pragma once

#include <poll.h>

#include "farm/worker/task_pool.h"

struct task_listing {
    int fd; /* -1 if nobody can ask */
    struct buf unsent;
};

/* Before any descriptor is opened. */
void task_listing_open(struct task_listing *l);
void task_listing_close(struct task_listing *l);

struct pollfd task_listing_wait(const struct task_listing *l);

/* When that wait is over. It does not block. POOL may be NULL. */
void task_listing_serve(struct task_listing *l, struct task_pool *pool);
