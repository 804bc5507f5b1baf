#include "farm/controller/turns.h"

#include <limits.h>
#include <string.h>

static size_t byte_of(const struct turns *t, uint64_t turn)
{
    return (size_t)((turn - 1) / CHAR_BIT - t->passed / CHAR_BIT);
}

static unsigned bit_of(uint64_t turn)
{
    return 1u << (turn - 1) % CHAR_BIT;
}

bool turns_must_wait(const struct turns *t, uint64_t turn)
{
    return !t->ended && turn > t->passed + 1;
}

void turns_put(struct turns *t, uint64_t turn, void *item)
{
    if (t->ended || turn <= t->passed)
        return;

    size_t at = byte_of(t, turn);
    if (at >= t->come.len) {
        size_t more = at + 1 - t->come.len;

        memset(buf_reserve(&t->come, more), 0, more);
        t->come.len += more;
    }
    ((unsigned char *)t->come.data)[at] |= (unsigned char)bit_of(turn);
    if (item)
        hashmap_put(&t->items, HASH_KEY(turn), item);
}

void *turns_take(struct turns *t)
{
    void *item = NULL;

    while (!item && t->come.len &&
           (t->ended || ((unsigned char)t->come.data[0] & bit_of(t->passed + 1)))) {
        t->passed++;
        if (t->passed % CHAR_BIT == 0)
            buf_drop(&t->come, 1);
        item = hashmap_remove(&t->items, HASH_KEY(t->passed));
    }
    return item;
}

void turns_end(struct turns *t)
{
    t->ended = true;
}

size_t turns_size(const struct turns *t)
{
    return t->come.len + t->items.count * 2 * (sizeof(struct hash_key) + sizeof(void *));
}

void turns_free(struct turns *t)
{
    buf_free(&t->come);
    hashmap_free(&t->items);
}
