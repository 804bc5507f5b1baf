/* Where a farm runs. The same commands are other work in another directory or array task, so a
 * journal says nothing of them there. The calls block. */
#pragma once

#include <limits.h>

#include "lib/util/error.h"
#include "lib/util/json.h"

struct farm_place {
    char directory[PATH_MAX]; /* as the user names it; empty if the place is not known */
    char real[PATH_MAX];      /* without symbolic links, and with %XX for other than ASCII */
    uint64_t inode;
    char array_task[32]; /* empty outside an array */
};

void farm_place_of_this_process(struct farm_place *p, const char *directory);

/* As keys of a journal's record. farm_place_get() leaves P alone if the record has none. */
void farm_place_put(json_t *record, const struct farm_place *p);
void farm_place_get(const json_t *record, struct farm_place *p);

/* Fails if THEN is known, and is not HERE, the place of this process. */
int farm_place_check(const struct farm_place *then, const struct farm_place *here,
                     struct error *err);
