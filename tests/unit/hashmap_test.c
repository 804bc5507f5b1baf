#include <stdlib.h>

#include "lib/util/hashmap.h"
#include "tests/unit/unit.h"

enum {
    KEYS = 300
};

static struct hash_key key_of(unsigned i)
{
    return (struct hash_key){(uint64_t)(i / 3) << 12, i % 3};
}

START_TEST(it_agrees_with_an_array_through_random_changes)
{
    static char values[2][KEYS];
    void *model[KEYS] = {0};
    struct hashmap map = {0};
    unsigned seed = (unsigned)_i;
    unsigned keys = 3U + (unsigned)_i * (KEYS - 3) / 4;
    size_t count = 0;
    char *value;

    for (int round = 0; round < 3000; round++) {
        unsigned i = (unsigned)rand_r(&seed) % keys;
        void *fresh = rand_r(&seed) % 2 ? &values[round % 2][i] : NULL;
        void *old = fresh ? hashmap_put(&map, key_of(i), fresh) : hashmap_remove(&map, key_of(i));

        ck_assert_ptr_eq(old, model[i]);
        model[i] = fresh;
    }
    for (unsigned i = 0; i < KEYS; i++) {
        ck_assert_ptr_eq(hashmap_get(&map, key_of(i)), model[i]);
        count += model[i] != NULL;
    }
    ck_assert_uint_eq(map.count, count);
    HASHMAP_FOREACH (value, &map) {
        void **kept = &model[(value - (char *)values) % KEYS];

        ck_assert_ptr_eq(*kept, value);
        *kept = NULL;
        count--;
    }
    ck_assert_uint_eq(count, 0);
    hashmap_free(&map);
    ck_assert_ptr_null(hashmap_get(&map, key_of(0)));
}
END_TEST

SUITE(hashmap)
{
    tcase_add_loop_test(tc, it_agrees_with_an_array_through_random_changes, 0, 5);
}
