/* All of a farm's tasks, from its file and added later, and which of them may start. A plain file
 * is read as its tasks are needed. A .jsonl file is held whole. Only opening blocks. */
#pragma once

#include "farm/controller/stated_task.h"
#include "farm/controller/task_source.h"

struct task_table;

struct task_table_counts {
    uint64_t ready;    /* for task_table_next() */
    uint64_t to_place; /* for task_table_next_placed() */
    uint64_t blocked;
    uint64_t done_before;
    bool needs_gpus, needs_memory; /* any task so far */
};

struct task_table_ops {
    void (*changed)(void *arg); /* there may be more to do */
    void (*added)(void *arg, uint64_t id, const json_t *object);
};

/* O and PAST must outlive the table. Nothing of a file that fails has run. */
struct task_table *task_table_open(const struct farm_options *o, const struct resume *past,
                                   struct error *err);
void task_table_start(struct task_table *t, struct loop *loop, const struct task_table_ops *ops,
                      void *arg);

/* After every task that came from it. Accepts NULL. */
void task_table_free(struct task_table *t);

struct task_source *task_table_source(const struct task_table *t);
struct task_register *task_table_register(struct task_table *t);
struct task_table_counts task_table_counts(const struct task_table *t);

/* Whether a task has yet to be taken from it, or may yet be read. */
bool task_table_has_more(const struct task_table *t);

/* The caller owns these tasks, and NULL is none. The first gives the most urgent of those that only
 * need the farm's usual slots, and the second any other. The third gives one that is not to run,
 * with the reason as its OUTCOME. */
struct farm_task *task_table_next(struct task_table *t);
struct farm_task *task_table_next_placed(struct task_table *t, uint64_t taken_and_waiting);
struct farm_task *task_table_next_dropped(struct task_table *t, enum task_outcome *outcome);

/* Whether task_table_next() has a task that goes before PLACED. */
bool task_table_precedes(const struct task_table *t, const struct farm_task *placed);

/* For the last attempt of each task that was taken. Those after it become ready, or are dropped. */
void task_table_ended(struct task_table *t, uint64_t id, enum task_outcome outcome);

/* Drops those that have yet to be taken. Until it has ended, each counts as cancelled. */
void task_table_cancel(struct task_table *t, const uint64_t *ids, size_t count);
bool task_table_is_cancelled(const struct task_table *t, uint64_t id);

/* An outcome or a task_state. A line that is cancelled stays pending until it is read. These four
 * need a journal. */
unsigned task_table_state(const struct task_table *t, uint64_t id);
const struct stated_task *task_table_spec(const struct task_table *t, uint64_t id); /* or NULL */
uint64_t task_table_last_id(const struct task_table *t);
uint64_t task_table_find(const struct task_table *t, const char *name); /* or 0 */

/* OBJECTS is an array of tasks as in a .jsonl file. All or none are added, from *FIRST_ID up. An
 * ERR about one of them begins with its number from 1, and a colon. */
int task_table_add(struct task_table *t, const json_t *objects, uint64_t *first_id,
                   struct error *err);

/* Asks CHECK about each task that has not ended, and later about each that is added. ERR names the
 * first that fails. */
int task_table_check(struct task_table *t, task_shape_check *check, void *arg, struct error *err);

/* Gives VISIT each task that is to run, behind those that it comes after. In place of running. */
int task_table_preview(struct task_table *t, void (*visit)(void *arg, const struct farm_task *task),
                       void *arg, struct error *err);
