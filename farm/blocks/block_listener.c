#include "farm/blocks/block_listener.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* The thread's own, since it may outlive the reception. */
struct lookup {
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
    struct lookup *lookups[LOOKUPS_MAX];
};

void block_listener_vouch(struct block_listener *r, const char *tag)
{
    if (!*tag || strv_has(&r->known, tag))
        return;
    strv_add(&r->known, tag);
    listener_recheck(r->listener);
}

void block_listener_forget(struct block_listener *r, const struct fingerprint *key)
{
    for (size_t i = r->known.count; i-- > 0;)
        if (!strcmp(r->known.v[i], key->hex))
            strv_remove(&r->known, i);
}

/* By name, and only now: NFS would remember a listing, or an earlier miss. The name alone proves
 * nothing, since whoever can write in the directory can rename our files. */
static void look_up(void *arg)
{
    struct lookup *l = arg;
    int fd = open(l->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char text[sizeof l->key.hex + 1] = "";
    struct stat st;

    l->found = fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_uid == getuid() &&
               !(st.st_mode & (S_IWGRP | S_IWOTH)) && read(fd, text, sizeof text - 1) > 0 &&
               !strcmp(text, l->key.hex);
    io_close(&fd);
    if (l->found)
        unlink(l->path);
}

static void looked_up(void *arg, bool wanted)
{
    struct lookup *l = arg;
    struct block_listener *r = l->block_listener;

    for (size_t i = 0; wanted && i < LOOKUPS_MAX; i++)
        r->lookups[i] = r->lookups[i] == l ? NULL : r->lookups[i];
    if (wanted && l->found)
        block_listener_vouch(r, l->key.hex);
    else if (wanted)
        r->ops->stranger(r->arg);
    free(l->path);
    free(l);
}

static bool knows(void *arg, const struct fingerprint *key)
{
    struct block_listener *r = arg;
    struct lookup **place = NULL;

    if (strv_has(&r->known, key->hex))
        return true;
    for (size_t i = 0; i < LOOKUPS_MAX; i++) {
        if (!r->lookups[i])
            place = &r->lookups[i];
        else if (fingerprint_equal(&r->lookups[i]->key, key))
            return false;
    }
    if (place) {
        struct lookup *l = *place = xcalloc(1, sizeof *l);

        *l = (struct lookup){.block_listener = r, .key = *key};
        l->path = xasprintf("%s/%s" BLOCK_FILE_SUFFIX, r->directory, key->hex);
        l->work = loop_offload(r->loop, look_up, looked_up, l);
    }
    return false;
}

static void admit(void *arg, struct conn *c, const qt_hello *hello)
{
    struct block_listener *r = arg;

    r->ops->called(r->arg, hello->node, c);
}

/* Without the marker, blocks use the scheduler for their keys, and write no log. In a directory
 * that others can write to, a log's name could be made to lead anywhere. */
static void mark_directory(struct block_listener *r)
{
    char *state = statedir_path();
    struct error ignored;
    struct stat st;

    r->directory = xasprintf("%s/blocks", state);
    r->marker = xasprintf("%s/%s" BLOCK_FILE_SUFFIX, r->directory, key_fingerprint(r->key)->hex);
    free(state);
    if (statedir_make(r->directory, &ignored) < 0 || stat(r->directory, &st) < 0 ||
        st.st_uid != getuid() || (st.st_mode & (S_IWGRP | S_IWOTH)))
        return;
    statedir_prune(r->directory, BLOCK_FILE_SUFFIX, STALE_DAYS, UINT_MAX);

    int fd = open(r->marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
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

void block_listener_withdraw(struct block_listener *r)
{
    struct unmarking *u = xcalloc(1, sizeof *u);

    *u = (struct unmarking){r, xstrdup(r->marker)};
    r->unmarking = loop_offload(r->loop, unmark, unmarked, u);
}

bool block_listener_withdrawn(const struct block_listener *r)
{
    return r->unmarked;
}

struct block_listener *block_listener_open(struct loop *loop, const struct settings *s,
                                           const struct block_listener_ops *ops, void *arg,
                                           struct error *err)
{
    static const struct listener_ops listener_ops = {knows, admit};
    struct block_listener *r = xcalloc(1, sizeof *r);

    *r = (struct block_listener){.loop = loop, .ops = ops, .arg = arg, .key = key_generate(err)};
    if (!r->key || !(r->listener = listener_open(loop, r->key, s, false, &listener_ops, r, err))) {
        block_listener_close(r);
        return NULL;
    }
    listener_format_addresses(r->listener, &r->addresses);
    buf_str(&r->addresses);
    mark_directory(r);
    return r;
}

void block_listener_close(struct block_listener *r)
{
    if (!r)
        return;
    for (size_t i = 0; i < LOOKUPS_MAX; i++)
        if (r->lookups[i])
            work_abandon(r->lookups[i]->work);
    work_abandon(r->unmarking);
    listener_close(r->listener);
    key_free(r->key);
    buf_free(&r->addresses);
    strv_free(&r->known);
    free(r->directory);
    free(r->marker);
    free(r);
}

char *block_listener_log(const struct block_listener *r, unsigned block)
{
    return xasprintf("%s/%.12s-%u" BLOCK_FILE_SUFFIX, r->directory, key_fingerprint(r->key)->hex,
                     block);
}

char *block_listener_script(const struct block_listener *r, unsigned block)
{
    char *log = block_listener_log(r, block);
    struct buf script = {0};

    buf_printf(&script, "#!/bin/sh\n[ -O ");
    text_shell_quote(&script, r->marker);
    buf_printf(&script, " ] && exec >");
    text_shell_quote(&script, log);
    buf_printf(&script, " 2>&1\nexec ");
    text_shell_quote(&script, PATH_GATEWAY);
    buf_printf(&script, " block %u %s %s ", block, r->addresses.data, key_fingerprint(r->key)->hex);
    text_shell_quote(&script, r->directory);
    buf_printf(&script, "\n");

    char *text = xstrdup(buf_str(&script));
    buf_free(&script);
    free(log);
    return text;
}
