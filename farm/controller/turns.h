/* Puts what comes in any order into the order of its turns: 1, 2, 3... A turn that has nothing to
 * hand on costs one bit. Zeroed turns wait for the first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/util/hashmap.h"

struct turns {
    uint64_t passed;      /* all up to this one have been handed on */
    struct buf come;      /* a bit for each turn, from the byte that holds the next one's */
    struct hashmap items; /* by turn */
    bool ended;
};

/* Whether an earlier turn has yet to come. */
bool turns_must_wait(const struct turns *t, uint64_t turn);

/* TURN has come. ITEM is NULL unless it must wait. */
void turns_put(struct turns *t, uint64_t turn, void *item);

/* The next item that need wait no longer, or NULL. */
void *turns_take(struct turns *t);

/* From now on nothing waits. */
void turns_end(struct turns *t);

/* The memory in use, without the items. */
size_t turns_size(const struct turns *t);

/* The items must have been taken. */
void turns_free(struct turns *t);
