#include "plugin/common/file_trust.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/mem.h"
#include "lib/util/paths.h"

enum {
    LINKS_MAX = 40
};

struct walk {
    uid_t owner;
    bool for_users;
    int links;
    char *rest;          /* of the path; it grows at a link */
    char done[PATH_MAX]; /* the part that has passed, with no link in it */
};

static bool is_shared(const struct stat *st)
{
    return !S_ISLNK(st->st_mode) && st->st_mode & (S_IWGRP | S_IWOTH);
}

static int judge(const struct walk *w, const char *path, const struct stat *st, struct error *err)
{
    bool sticky = S_ISDIR(st->st_mode) && st->st_mode & S_ISVTX && st->st_uid == 0;
    mode_t needed = S_ISDIR(st->st_mode) || st->st_mode & S_IXUSR ? S_IXOTH : S_IROTH;

    if (st->st_uid != 0 && st->st_uid != w->owner) {
        const struct passwd *user = getpwuid(st->st_uid);

        return user ? error_set(err, "%s belongs to %s", path, user->pw_name)
                    : error_set(err, "%s belongs to user %u", path, (unsigned)st->st_uid);
    }
    if (is_shared(st) && !(sticky && *w->rest))
        return error_set(err, "%s can be written by %s", path,
                         st->st_mode & S_IWOTH ? "every user" : "its group");
    if (w->for_users && !(st->st_mode & needed))
        return error_set(err, "%s is closed to other users (mode %03o)", path, st->st_mode & 0777);
    return 0;
}

static int follow_link(struct walk *w, const char *path, struct error *err)
{
    char target[PATH_MAX] = "";

    if (++w->links > LINKS_MAX)
        return error_sys(err, ELOOP, "%s", path);
    if (readlink(path, target, sizeof target - 1) < 0)
        return error_sys(err, errno, "%s", path);

    char *rest = xasprintf("%s%s%s", target, *w->rest ? "/" : "", w->rest);
    free(w->rest);
    w->rest = rest;
    if (*target == '/')
        *w->done = '\0';
    return 0;
}

static int judge_absent(struct walk *w, const char *path, struct error *err)
{
    struct stat above;

    *w->rest = '\0';
    if (stat(*w->done ? w->done : "/", &above) == 0 && is_shared(&above))
        return error_sys(err, ENOENT, "any user can create %s", path);
    return 0;
}

/* Takes the next component. An empty one, as before the first slash, is the directory itself. */
static int step(struct walk *w, struct error *err)
{
    size_t len = strcspn(w->rest, "/");
    char *path = xasprintf("%s/%.*s", w->done, (int)len, w->rest);
    const char *next = w->rest + len + strspn(w->rest + len, "/");
    struct stat st;
    int result = 0;

    memmove(w->rest, next, strlen(next) + 1);
    if (lstat(path, &st) < 0)
        result = errno == ENOENT ? judge_absent(w, path, err) : error_sys(err, errno, "%s", path);
    else if (judge(w, path, &st, err) < 0)
        result = -1;
    else if (S_ISLNK(st.st_mode))
        result = follow_link(w, path, err);
    else if (len)
        memcpy(w->done, path, strlen(path) + 1); /* lstat() refuses one that does not fit */
    free(path);
    return result;
}

int trust_path(const char *path, uid_t owner, bool for_users, struct error *err)
{
    struct walk w = {.owner = owner, .for_users = for_users, .rest = xstrdup(path)};
    int result = 0;

    while (result == 0 && *w.rest)
        result = step(&w, err);
    free(w.rest);
    return result;
}

int trust_installation(uid_t owner, struct error *err)
{
    static const char *const patterns[] = {
        PKGLIBEXECDIR "/*", PATH_SHIMS "/*", PKGDATADIR "/*",    PKGDATADIR "/pe/*",
        PATH_QTETHER,       PATH_RSH,        PATH_SITE_SETTINGS,
    };
    glob_t found = {0};
    int result = 0;

    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        glob(patterns[i], GLOB_NOCHECK | (i ? GLOB_APPEND : 0), NULL, &found);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        result = trust_path(found.gl_pathv[i], owner, true, err);
    globfree(&found);
    return result;
}
