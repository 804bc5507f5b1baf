#include "farm/blocks/block_listener.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/client/key_lookup.h"
#include "lib/job/statedir.h"
#include "lib/net/net.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "lib/wire/farm.h"

enum {
    STALE_DAYS = 30 /* for the files of farms that were killed */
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
    struct key_lookups *lookups;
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

static void looked_up(void *arg, const struct fingerprint *key, bool found)
{
    struct block_listener *bl = arg;

    if (found)
        block_listener_vouch(bl, key->hex);
    else
        bl->ops->stranger(bl->arg);
}

static bool knows(void *arg, const struct fingerprint *key)
{
    struct block_listener *bl = arg;

    if (strv_has(&bl->known, key->hex))
        return true;
    key_lookups_start(bl->lookups, key);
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

/* The thread's own, since it may outlive the listener. */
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
    bl->lookups = key_lookups_new(loop, bl->directory, BLOCK_FILE_SUFFIX, looked_up, bl);
    return bl;
}

void block_listener_close(struct block_listener *bl)
{
    if (!bl)
        return;
    key_lookups_free(bl->lookups);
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
