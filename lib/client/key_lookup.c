#include "lib/client/key_lookup.h"

#include <stdlib.h>

#include "lib/client/key_drop.h"

enum {
    LOOKUPS_MAX = 64
};

/* The thread's own, since it may outlive the others. */
struct key_lookup {
    struct key_lookups *all;
    struct work *work;
    struct fingerprint key;
    char *path;
    bool found;
};

struct key_lookups {
    struct loop *loop;
    char *directory;
    const char *suffix;
    key_lookup_done *done;
    void *arg;
    struct key_lookup *under_way[LOOKUPS_MAX];
};

static void look_up(void *arg)
{
    struct key_lookup *l = arg;
    struct fingerprint left;

    l->found = key_drop_take(l->path, &left) && fingerprint_equal(&left, &l->key);
}

static void looked_up(void *arg, bool wanted)
{
    struct key_lookup *l = arg;

    for (size_t i = 0; wanted && i < LOOKUPS_MAX; i++)
        if (l->all->under_way[i] == l)
            l->all->under_way[i] = NULL;
    if (wanted)
        l->all->done(l->all->arg, &l->key, l->found);
    free(l->path);
    free(l);
}

void key_lookups_start(struct key_lookups *all, const struct fingerprint *key)
{
    struct key_lookup **place = NULL;

    for (size_t i = 0; i < LOOKUPS_MAX; i++) {
        if (!all->under_way[i])
            place = &all->under_way[i];
        else if (fingerprint_equal(&all->under_way[i]->key, key))
            return;
    }
    if (!place)
        return;

    struct key_lookup *l = *place = xcalloc(1, sizeof *l);
    *l = (struct key_lookup){.all = all, .key = *key};
    l->path = xasprintf("%s/%s%s", all->directory, key->hex, all->suffix);
    l->work = loop_offload(all->loop, look_up, looked_up, l);
}

struct key_lookups *key_lookups_new(struct loop *loop, const char *directory, const char *suffix,
                                    key_lookup_done *done, void *arg)
{
    struct key_lookups *all = xcalloc(1, sizeof *all);

    *all = (struct key_lookups){loop, xstrdup(directory), suffix, done, .arg = arg};
    return all;
}

void key_lookups_free(struct key_lookups *all)
{
    if (!all)
        return;
    for (size_t i = 0; i < LOOKUPS_MAX; i++)
        if (all->under_way[i])
            work_abandon(all->under_way[i]->work);
    free(all->directory);
    free(all);
}
