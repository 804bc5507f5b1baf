/* A priority queue of pointers. Set BEFORE, and zero the rest. It does not own its items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct heap {
    bool (*before)(const void *a, const void *b);
    void **items; /* in no order, but for the first */
    size_t count, size;
};

void heap_push(struct heap *h, void *item);

/* NULL if it is empty. */
void *heap_first(const struct heap *h);
void *heap_pop(struct heap *h);

/* Removes each item for which TAKE returns true. TAKE may free it, and may not use the heap. */
void heap_sift(struct heap *h, bool (*take)(void *arg, void *item), void *arg);

/* Leaves it empty. */
void heap_free(struct heap *h);
