#include "farm/blocks/block_listener.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/client/key_drop.h"
#include "lib/job/statedir.h"
#include "lib/net/net.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "lib/wire/farm.h"

enum {
    LOOKUPS_MAX = 64, /* under way at once; a block whose call finds none free calls again */
    STALE_DAYS = 30   /* for the files of farms that were killed */
};

/* The thread's own, since it may outlive the listener. */
struct key_lookup {
    struct block_listener *block_listener;
    struct work *work;
    struct fingerprint key;
    char *path;
    bool found;
};

struct block_listener {
    struct loop *loop;
    const struct block_listener_ops *ops;
    void *arg;
    struct key *key;
    struct listener *listener;
    struct buf addresses;
    char *directory, *marker;
    struct work *unmarking;
    bool unmarked;
    struct strv known;
    struct key_lookup *lookups[LOOKUPS_MAX];
};

void block_listener_vouch(struct block_listener *bl, const char *tag)
{
    if (!*tag || strv_has(&bl->known, tag))
        return;
    strv_add(&bl->known, tag);
    listener_recheck(bl->listener);
}

void block_listener_forget(struct block_listener *bl, const struct fingerprint *key)
{
    for (size_t i = bl->known.count; i-- > 0;)
        if (!strcmp(bl->known.v[i], key->hex))
            strv_remove(&bl->known, i);
}

static void look_up(void *arg)
{
    struct key_lookup *l = arg;
    struct fingerprint left;

    l->found = key_drop_take(l->path, &left) && fingerprint_equal(&left, &l->key);
}

static void looked_up(void *arg, bool wanted)
{
    struct key_lookup *l = arg;
    struct block_listener *bl = l->block_listener;

    for (size_t i = 0; wanted && i < LOOKUPS_MAX; i++)
        bl->lookups[i] = bl->lookups[i] == l ? NULL : bl->lookups[i];
    if (wanted && l->found)
        block_listener_vouch(bl, l->key.hex);
    else if (wanted)
        bl->ops->stranger(bl->arg);
    free(l->path);
    free(l);
}

static bool knows(void *arg, const struct fingerprint *key)
{
    struct block_listener *bl = arg;
    struct key_lookup **place = NULL;

    if (strv_has(&bl->known, key->hex))
        return true;
    for (size_t i = 0; i < LOOKUPS_MAX; i++) {
        if (!bl->lookups[i])
            place = &bl->lookups[i];
        else if (fingerprint_equal(&bl->lookups[i]->key, key))
            return false;
    }
    if (place) {
        struct key_lookup *l = *place = xcalloc(1, sizeof *l);

        *l = (struct key_lookup){.block_listener = bl, .key = *key};
        l->path = xasprintf("%s/%s" BLOCK_FILE_SUFFIX, bl->directory, key->hex);
        l->work = loop_offload(bl->loop, look_up, looked_up, l);
    }
    return false;
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    struct block_listener *bl = arg;

    bl->ops->called(bl->arg, hello->node, c);
}

/* Without the marker, blocks use the scheduler for their keys, and write no log. In a directory
 * that others can write to, a log's name could be made to lead anywhere. */
static void mark_directory(struct block_listener *bl)
{
    char *state = statedir_path();
    struct error ignored;
    struct stat st;

    bl->directory = xasprintf("%s/blocks", state);
    bl->marker = xasprintf("%s/%s" BLOCK_FILE_SUFFIX, bl->directory, key_fingerprint(bl->key)->hex);
    free(state);
    if (statedir_make(bl->directory, &ignored) < 0 || stat(bl->directory, &st) < 0 ||
        st.st_uid != getuid() || (st.st_mode & (S_IWGRP | S_IWOTH)))
        return;
    statedir_prune(bl->directory, BLOCK_FILE_SUFFIX,
                   &(struct statedir_bound){STALE_DAYS, UINT_MAX, UINT64_MAX});

    int fd = open(bl->marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
}

/* The thread's own, like a lookup. */
struct unmarking {
    struct block_listener *block_listener;
    char *path;
};

static void unmark(void *arg)
{
    unlink(((struct unmarking *)arg)->path);
}

static void unmarked(void *arg, bool wanted)
{
    struct unmarking *u = arg;

    if (wanted) {
        u->block_listener->unmarking = NULL;
        u->block_listener->unmarked = true;
    }
    free(u->path);
    free(u);
}

void block_listener_withdraw(struct block_listener *bl)
{
    struct unmarking *u = xcalloc(1, sizeof *u);

    *u = (struct unmarking){bl, xstrdup(bl->marker)};
    bl->unmarking = loop_offload(bl->loop, unmark, unmarked, u);
}

bool block_listener_withdrawn(const struct block_listener *bl)
{
    return bl->unmarked;
}

struct block_listener *block_listener_open(struct loop *loop, const struct settings *s,
                                           const struct block_listener_ops *ops, void *arg,
                                           struct error *err)
{
    static const struct listener_ops listener_ops = {knows, admit, NULL};
    struct block_listener *bl = xcalloc(1, sizeof *bl);

    *bl = (struct block_listener){.loop = loop, .ops = ops, .arg = arg, .key = key_generate(err)};
    if (!bl->key ||
        !(bl->listener = listener_open(loop, bl->key, s, false, &listener_ops, bl, err))) {
        block_listener_close(bl);
        return NULL;
    }
    listener_format_addresses(bl->listener, &bl->addresses);
    buf_str(&bl->addresses);
    mark_directory(bl);
    return bl;
}

void block_listener_close(struct block_listener *bl)
{
    if (!bl)
        return;
    for (size_t i = 0; i < LOOKUPS_MAX; i++)
        if (bl->lookups[i])
            work_abandon(bl->lookups[i]->work);
    work_abandon(bl->unmarking);
    listener_close(bl->listener);
    key_free(bl->key);
    buf_free(&bl->addresses);
    strv_free(&bl->known);
    free(bl->directory);
    free(bl->marker);
    free(bl);
}

char *block_listener_log(const struct block_listener *bl, unsigned block)
{
    return xasprintf("%s/%.12s-%u" BLOCK_FILE_SUFFIX, bl->directory, key_fingerprint(bl->key)->hex,
                     block);
}

char *block_listener_script(const struct block_listener *bl, unsigned block)
{
    char *log = block_listener_log(bl, block);
    struct buf script = {0};

    buf_printf(&script, "#!/bin/sh\n[ -O ");
    text_shell_quote(&script, bl->marker);
    buf_printf(&script, " ] && exec >");
    text_shell_quote(&script, log);
    buf_printf(&script, " 2>&1\nexec ");
    text_shell_quote(&script, PATH_GATEWAY);
    buf_printf(&script, " block %u %s %s ", block, bl->addresses.data,
               key_fingerprint(bl->key)->hex);
    text_shell_quote(&script, bl->directory);
    buf_printf(&script, "\n");

    char *text = xstrdup(buf_str(&script));
    buf_free(&script);
    free(log);
    return text;
}
