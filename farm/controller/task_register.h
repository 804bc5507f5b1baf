/* The ids of a farm's tasks, and what has become of each. An id is a task's position in its file,
 * unless the file has changed since the journal was begun. It does no I/O.
 *
 * A farm of plain lines that has no journal needs none of this, and keeps nothing for each task. */
#pragma once

#include "farm/controller/farm_options.h"
#include "farm/controller/resume.h"

/* After those of enum task_outcome, for a task that has ended. */
enum task_state {
    STATE_BLOCKED = OUTCOMES, /* it waits for those in its "after" */
    STATE_PENDING,            /* it waits for slots, or runs */
    STATE_ABSENT
};

/* Set the first two, and zero the rest. The second group may be read. */
struct task_register {
    const struct farm_options *options;
    const struct resume *past;

    uint64_t count, done; /* of the file's tasks so far, and those with a success on record */
    uint64_t last_id;     /* also of the earlier runs, once it is concluded */
    uint32_t *ids;        /* NULL if they are the positions */

    struct buf superseded; /* the owner may append ids whose successes no longer count */
    struct buf hashes, states;
    uint64_t listed, reviewed;
};

/* Whether no task has its id before task_register_conclude(). */
bool task_register_needs_whole(const struct task_register *r);

/* The file's next task, and its end. Without --accept-changes, each fails for a change. */
int task_register_enter(struct task_register *r, uint64_t hash, uint64_t line, struct error *err);
int task_register_conclude(struct task_register *r, uint64_t digest, struct error *err);

/* POSITION counts from 1. */
uint64_t task_register_id(const struct task_register *r, uint64_t position);

/* An outcome or a task_state. */
unsigned task_register_state(const struct task_register *r, uint64_t id);
void task_register_set(struct task_register *r, uint64_t id, unsigned state);

/* Each appends a record for some more of the ids, and returns false after the last: of those that
 * the journal lacks, and of those whose successes no longer count. */
bool task_register_list(struct task_register *r, struct buf *journal);
bool task_register_list_due(struct task_register *r, struct buf *journal);

void task_register_free(struct task_register *r);
