/* A hash table from numbers to pointers. A zeroed one is empty. It does not own its values. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_key {
    uint64_t low, high;
};

/* A key of one number. */
#define HASH_KEY(number) ((struct hash_key){(uint64_t)(number), 0})

struct hashmap {
    struct hash_slot *slots;
    size_t size, count;
};

/* NULL if KEY has no value. */
void *hashmap_get(const struct hashmap *map, struct hash_key key);

/* VALUE is not NULL. Both return the value that KEY had, or NULL. */
void *hashmap_put(struct hashmap *map, struct hash_key key, void *value);
void *hashmap_remove(struct hashmap *map, struct hash_key key);

/* Gives each value in turn and then NULL, starting from an *AT of 0. No key may come or go
 * meanwhile. */
void *hashmap_next(const struct hashmap *map, size_t *at);

#define HASHMAP_FOREACH(value, map) for (size_t at_ = 0; ((value) = hashmap_next(map, &at_));)

/* Leaves it empty. */
void hashmap_free(struct hashmap *map);
