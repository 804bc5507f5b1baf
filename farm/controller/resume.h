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

    struct buf successes;      /* private */
    struct journal_lock *lock; /* private */
};

/* Creates the journal if there is none. Fails if it is something else, if another farm has it, or
 * without GO_ON if it is not empty; nothing is written then. Close P either way. */
int resume_open(struct resume *p, const char *path, bool go_on, struct error *err);
void resume_close(struct resume *p);

enum resume_verdict {
    RESUME_NOT_DONE,
    RESUME_DONE,
    RESUME_OTHER /* what succeeded under this id was another command */
};

enum resume_verdict resume_find(const struct resume *p, uint64_t id, uint64_t hash);
