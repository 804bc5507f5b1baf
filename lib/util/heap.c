#include "lib/util/heap.h"

#include <stdlib.h>

#include "lib/util/mem.h"

void heap_push(struct heap *h, void *item)
{
    size_t at = h->count++;

    if (at == h->size) {
        h->size = MAX(2 * h->size, 16);
        h->items = xreallocarray(h->items, h->size, sizeof *h->items);
    }
    for (; at && h->before(item, h->items[(at - 1) / 2]); at = (at - 1) / 2)
        h->items[at] = h->items[(at - 1) / 2];
    h->items[at] = item;
}

void *heap_first(const struct heap *h)
{
    return h->count ? h->items[0] : NULL;
}

void *heap_pop(struct heap *h)
{
    if (!h->count)
        return NULL;

    void *first = h->items[0];
    void *last = h->items[--h->count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < h->count; at = child) {
        child += child + 1 < h->count && h->before(h->items[child + 1], h->items[child]);
        if (!h->before(h->items[child], last))
            break;
        h->items[at] = h->items[child];
    }
    h->items[at] = last;
    return first;
}

void heap_sift(struct heap *h, bool (*take)(void *arg, void *item), void *arg)
{
    size_t count = h->count;

    h->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!take(arg, h->items[i]))
            heap_push(h, h->items[i]);
}

void heap_free(struct heap *h)
{
    free(h->items);
    *h = (struct heap){.before = h->before};
}
