/* A journal that is open and locked for this run, and what the earlier runs in it have done.
 * Opening blocks. A zeroed one has no journal and no tasks. */
#pragma once

#include <stdio.h>

#include "farm/controller/journal.h"
#include "lib/util/buf.h"

struct resume {
    FILE *file; /* append to its descriptor */
    struct journal_damage damage;

    struct farm_place place; /* of this run: the caller sets it before opening */
    struct farm_place last_place;

    bool has_input; /* an earlier run read the task file to its end ... */
    uint64_t tasks, digest;
    bool renumbered; /* ... and its ids were not the positions */
    bool added;      /* tasks were */
    uint64_t last_id;

    struct buf known, additions; /* private */
    struct journal_lock *lock;   /* private */
};

/* Creates the journal if there is none. Fails if it is something else, if another farm has it, or
 * without GO_ON if it is not empty; nothing is written then. Close P either way. */
int resume_open(struct resume *p, const char *path, bool go_on, struct error *err);
void resume_close(struct resume *p);

/* In place of opening, for a dry run: it creates and locks nothing. */
int resume_peek(struct resume *p, const char *path, bool go_on, struct error *err);

/* What the journal last said of an id. */
struct past_task {
    uint64_t hash;               /* 0 if nothing */
    uint64_t done_hash, done_at; /* of the last attempt, if DONE_AT says that it succeeded */
    uint64_t name;               /* the hash of that attempt's, or 0 */
    bool was_added, was_cancelled;
};

struct past_task resume_task(const struct resume *p, uint64_t id);

/* 0 unless the last attempt under ID was a success with this HASH. A later success has a higher
 * number. */
uint64_t resume_success(const struct resume *p, uint64_t id, uint64_t hash);

/* The JSON and the ID of each task that was added, and then NULL. *AT starts as 0. */
const char *resume_next_added(const struct resume *p, size_t *at, uint64_t *id);
