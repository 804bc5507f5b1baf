/* The environment of one task: the worker's own, and over it what is particular to the task. */
#pragma once

#include "lib/util/strv.h"
#include "lib/wire/farm.h"

struct task_variables {
    char **env;      /* the first entry is left for the caller */
    struct strv own; /* those that its RUN has brought */
    char id[48], attempt[48], cpus[48], slot[48];
};

/* What a RUN does not say. */
struct task_setting {
    unsigned cpus, slot;
    const char *directory; /* NULL for the farm's */
    bool sets_threads;
};

/* Takes out of our environment what only a task has. Call it before there are threads. */
void task_variables_clear_ours(void);

void task_variables_make(struct task_variables *v, const qt_run *run, const struct task_setting *s);
void task_variables_free(struct task_variables *v);
