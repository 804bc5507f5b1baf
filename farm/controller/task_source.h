/* The tasks that have yet to be run, from a file or a pipe, with a bound on what is read ahead. */
#pragma once

#include "farm/controller/farm_options.h"
#include "farm/controller/resume.h"
#include "lib/util/loop.h"

struct task_source;

struct task_source_state {
    const char *name;
    uint64_t waiting; /* of a pipe, only those that were read */
    uint64_t skipped; /* since an earlier run has done them */
    bool counted;     /* the input's end was seen, and these are set: */
    uint64_t tasks, lines, digest;
    const struct error *failure; /* nothing is read after it */
};

/* Blocks. A regular file is checked whole, and copied so that an edit cannot change a running
 * farm's commands; a pipe is checked as it is read. Without --accept-changes, input other than that
 * of RESUME, which must outlive the source, is a failure. */
struct task_source *task_source_open(const struct farm_options *o, const struct resume *resume,
                                     struct error *err);

/* CHANGED is called whenever more was read. */
void task_source_start(struct task_source *s, struct loop *loop, void (*changed)(void *arg),
                       void *arg);

/* Accepts NULL. */
void task_source_free(struct task_source *s);

/* The caller owns the task. NULL if none is ready. */
struct farm_task *task_source_next(struct task_source *s);

const struct task_source_state *task_source_state(const struct task_source *s);

/* Whether FD is the task file. */
bool task_source_is(const struct task_source *s, int fd);
