/* The lines of a task file or a pipe. Those of a plain one become tasks as they are needed, with a
 * bound on what is read ahead. */
#pragma once

#include "farm/controller/task_register.h"
#include "farm/controller/taskfile.h"
#include "lib/util/hashmap.h"
#include "lib/util/loop.h"

enum {
    GRAPH_TASKS_MAX = 2000000,
    GRAPH_BYTES_MAX = 1 << 30
};

struct task_source;

struct task_source_state {
    const char *name;
    uint64_t waiting; /* plain tasks; of a pipe, only those that were read */
    bool counted;     /* the input's end was seen, and these are set: */
    uint64_t lines, digest;
    const struct error *failure; /* nothing is read after it */
};

/* Blocks. A regular file is checked whole, and copied so that an edit cannot change a running
 * farm's commands. A pipe is checked as it is read, unless all of it must be known first. Plain
 * tasks are entered in REG, which must outlive the source. */
struct task_source *task_source_open(const struct farm_options *o, struct task_register *reg,
                                     struct error *err);

typedef int task_line_visitor(void *arg, const struct taskfile *f, const char *text,
                              struct error *err);

/* In place of starting, for a graph or a dry run: gives VISIT each line of the copy. Blocks. */
int task_source_scan(struct task_source *s, task_line_visitor *visit, void *arg, struct error *err);

/* The owner has read the graph. */
void task_source_concluded(struct task_source *s, uint64_t digest);

/* The task for a plain line, for free(); or NULL if it is done. */
struct farm_task *task_source_make(const struct task_source *s, const struct taskfile *f,
                                   const char *command);

/* CHANGED is called whenever more was read. */
void task_source_start(struct task_source *s, struct loop *loop, void (*changed)(void *arg),
                       void *arg);

/* Accepts NULL. */
void task_source_free(struct task_source *s);

/* The caller owns the task. NULL if none is ready. */
struct farm_task *task_source_next(struct task_source *s);

/* Moves those of the tasks read so far whose ids are MARKED to TO. */
void task_source_sift(struct task_source *s, const struct hashmap *marked,
                      struct farm_task_list *to);

const struct task_source_state *task_source_state(const struct task_source *s);

/* Whether FD is the task file. */
bool task_source_is(const struct task_source *s, int fd);
