/* A set of a job's nodes. Every node passed in must be below the size that it was made with. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "lib/util/mem.h"

struct nodeset {
    unsigned size;
    uint64_t words[];
};

/* Release it with free(). */
static inline struct nodeset *nodeset_new(unsigned size)
{
    struct nodeset *set = xcalloc(1, sizeof *set + (size / 64 + 1) * sizeof(uint64_t));

    set->size = size;
    return set;
}

static inline bool nodeset_has(const struct nodeset *set, unsigned node)
{
    return set->words[node / 64] >> (node % 64) & 1;
}

static inline void nodeset_add(struct nodeset *set, unsigned node)
{
    set->words[node / 64] |= UINT64_C(1) << (node % 64);
}

static inline void nodeset_remove(struct nodeset *set, unsigned node)
{
    set->words[node / 64] &= ~(UINT64_C(1) << (node % 64));
}

/* The first member from NODE up, or the set's size. */
static inline unsigned nodeset_next(const struct nodeset *set, unsigned node)
{
    for (; node < set->size; node = (node / 64 + 1) * 64) {
        uint64_t rest = set->words[node / 64] >> (node % 64);

        if (rest)
            return node + (unsigned)__builtin_ctzll(rest);
    }
    return set->size;
}

#define NODESET_FOREACH(node, set)                                                                 \
    for (unsigned(node) = nodeset_next(set, 0); (node) < (set)->size;                              \
         (node) = nodeset_next(set, (node) + 1))
