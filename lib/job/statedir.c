#include "lib/job/statedir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    HOUR = 3600,
    DAY = 24 * HOUR,
    STALE_DAYS = 90
};

static char *in_home(const char *path)
{
    const char *home = getenv("HOME");

    if (!home || *home != '/') {
        const struct passwd *user = getpwuid(geteuid());

        home = user ? user->pw_dir : "/nonexistent";
    }
    return xasprintf("%s/%s", home, path);
}

char *statedir_path(void)
{
    return in_home(".local/state/qtether");
}

char *statedir_logs(const struct settings *s)
{
    const char *path = s->log_directory;

    if (!*path)
        return statedir_path();
    if (*path == '/')
        return xstrdup(path);
    return in_home(text_starts_with(path, "~/") ? path + 2 : path);
}

bool statedir_name_is_of(const char *name, const char *job)
{
    return text_starts_with(name, job) && (name[strlen(job)] == '.' || name[strlen(job)] == '[');
}

int statedir_make(const char *path, struct error *err)
{
    struct stat st;
    int result = 0;

    if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return 0;
    for (const char *end = path; *end && result == 0;) {
        end = strchrnul(end + 1, '/');
        char *part = xstrndup(path, (size_t)(end - path));

        if (access(part, F_OK) < 0 && mkdir(part, 0700) < 0 && errno != EEXIST)
            result = error_sys(err, errno, "make %s", part);
        free(part);
    }
    return result;
}

static int replace(const char *path, char *draft, const struct buf *text, struct error *err)
{
    int fd = mkostemps(draft, (int)strlen(strrchr(draft, '.')), O_CLOEXEC);

    if (fd < 0)
        return error_sys(err, errno, "write %s", path);
    bool whole = io_write_all(fd, text->data, text->len) == 0;

    if (close(fd) == 0 && whole && rename(draft, path) == 0)
        return 0;
    error_sys(err, errno, "write %s", path);
    unlink(draft);
    return -1;
}

int statedir_put(const char *path, const struct buf *text, struct error *err)
{
    const char *suffix = strrchr(path, '.');
    char *directory = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    char *draft = xasprintf("%s/.XXXXXX%s", directory, suffix);
    int result = statedir_make(directory, err) < 0 ? -1 : replace(path, draft, text, err);

    statedir_prune(directory, suffix, &(struct statedir_bound){STALE_DAYS, UINT_MAX, UINT64_MAX});
    free(draft);
    free(directory);
    return result;
}

/* The stamp has the time of the last look, and a byte for each file added since. */
static bool pruning_is_due(int directory, const char *suffix, unsigned count, time_t now)
{
    int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    char stamp[64];
    struct stat st;

    snprintf(stamp, sizeof stamp, ".pruned%s-%u", suffix, (unsigned)geteuid());

    int fd = openat(directory, stamp, flags);
    bool due = fd < 0 || fstat(fd, &st) < 0 || st.st_uid != geteuid() || st.st_nlink > 1 ||
               labs(now - st.st_mtime) >= HOUR || st.st_size >= count / 10 ||
               ftruncate(fd, st.st_size + 1) < 0;

    if (!due)
        futimens(fd, (struct timespec[]){st.st_atim, st.st_mtim});
    io_close(&fd);
    if (due) {
        unlinkat(directory, stamp, 0);
        fd = openat(directory, stamp, flags | O_CREAT | O_EXCL, 0600);
        io_close(&fd);
    }
    return due;
}

struct dated {
    char *name;
    struct timespec written;
    off_t size;
};

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const struct dated *)left)->written;
    const struct timespec *b = &((const struct dated *)right)->written;

    if (a->tv_sec != b->tv_sec)
        return a->tv_sec < b->tv_sec ? 1 : -1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

static size_t list_own(DIR *dir, const char *suffix, struct dated **files)
{
    size_t count = 0;
    struct stat st;

    for (const struct dirent *e = readdir(dir); e; e = readdir(dir)) {
        const char *dot = strrchr(e->d_name, '.');

        if (!dot || strcmp(dot, suffix) != 0 ||
            fstatat(dirfd(dir), e->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode) ||
            st.st_uid != geteuid())
            continue;
        *files = xreallocarray(*files, count + 1, sizeof **files);
        (*files)[count++] = (struct dated){xstrdup(e->d_name), st.st_mtim, st.st_size};
    }
    return count;
}

void statedir_prune(const char *path, const char *suffix, const struct statedir_bound *bound)
{
    DIR *dir = opendir(path);
    time_t now = time(NULL);
    struct dated *files = NULL;

    if (!dir)
        return;

    bool due = pruning_is_due(dirfd(dir), suffix, bound->count, now);
    size_t found = due ? list_own(dir, suffix, &files) : 0;
    uint64_t bytes = 0;

    if (found)
        qsort(files, found, sizeof *files, newest_first);
    for (size_t i = 0; i < found; i++) {
        bytes += (uint64_t)files[i].size;
        if (i >= bound->count || bytes > bound->bytes ||
            now - files[i].written.tv_sec > (time_t)bound->days * DAY)
            unlinkat(dirfd(dir), files[i].name, 0);
        free(files[i].name);
    }
    free(files);
    closedir(dir);
}
