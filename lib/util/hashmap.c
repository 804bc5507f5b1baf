/* Open addressing with linear probing. The size is a power of two, and at most half is in use. */
#include "lib/util/hashmap.h"

#include <stdlib.h>

#include "lib/util/mem.h"

enum {
    FIRST_SIZE = 8
};

struct hash_slot {
    struct hash_key key;
    void *value; /* NULL if the slot is free */
};

static size_t home_of(const struct hashmap *map, struct hash_key key)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t hash = (key.low + key.high * golden) * golden;

    return (size_t)(hash >> (64 - __builtin_ctzll(map->size)));
}

/* KEY's slot, or the free one that it would get. */
static struct hash_slot *slot_of(const struct hashmap *map, struct hash_key key)
{
    for (size_t i = home_of(map, key);; i = (i + 1) & (map->size - 1)) {
        struct hash_slot *s = &map->slots[i];

        if (!s->value || (s->key.low == key.low && s->key.high == key.high))
            return s;
    }
}

static void grow(struct hashmap *map)
{
    struct hashmap old = *map;

    map->size = old.size ? 2 * old.size : FIRST_SIZE;
    map->slots = xcalloc(map->size, sizeof *map->slots);
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].value)
            *slot_of(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void *hashmap_get(const struct hashmap *map, struct hash_key key)
{
    return map->count ? slot_of(map, key)->value : NULL;
}

void *hashmap_put(struct hashmap *map, struct hash_key key, void *value)
{
    if (2 * map->count >= map->size)
        grow(map);

    struct hash_slot *s = slot_of(map, key);
    void *old = s->value;

    *s = (struct hash_slot){key, value};
    map->count += !old;
    return old;
}

void *hashmap_remove(struct hashmap *map, struct hash_key key)
{
    struct hash_slot *s = map->count ? slot_of(map, key) : NULL;

    if (!s || !s->value)
        return NULL;

    void *old = s->value;
    size_t mask = map->size - 1;
    size_t hole = (size_t)(s - map->slots);

    /* A search stops at a hole, so each entry that was put past this one moves back into it. */
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return old;
}

void *hashmap_next(const struct hashmap *map, size_t *at)
{
    while (*at < map->size)
        if (map->slots[(*at)++].value)
            return map->slots[*at - 1].value;
    return NULL;
}

void hashmap_free(struct hashmap *map)
{
    free(map->slots);
    *map = (struct hashmap){0};
}
