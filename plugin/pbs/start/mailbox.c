#include "plugin/pbs/start/mailbox.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/job/statedir.h"
#include "lib/util/io.h"
#include "lib/util/text.h"

#define SUFFIX ".qtpost"

enum {
    BYTES_MAX = 1 << 20,
    KEPT_DAYS = 1 /* a starter that is killed leaves its file */
};

char *mailbox_create(struct error *err)
{
    char *directory = statedir_path();
    char *path = xasprintf("%s/XXXXXX" SUFFIX, directory);
    int fd = -1;

    if (statedir_make(directory, err) == 0 &&
        (fd = mkostemps(path, (int)strlen(SUFFIX), O_CLOEXEC)) < 0)
        error_sys(err, errno, "make a file in %s", directory);
    statedir_prune(directory, SUFFIX, &(struct statedir_bound){KEPT_DAYS, UINT_MAX, UINT64_MAX});
    free(directory);
    if (fd < 0) {
        free(path);
        return NULL;
    }
    close(fd);
    return path;
}

void mailbox_remove(char *path)
{
    if (path)
        unlink(path);
    free(path);
}

static int open_own(const char *path, int flags, struct error *err)
{
    int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;

    if (fd < 0)
        return error_sys(err, errno, "open %s", path);
    if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_uid == geteuid() &&
        !(st.st_mode & (S_IWGRP | S_IWOTH)))
        return fd;
    close(fd);
    return error_set(err, "%s is not a file that only its owner can write to", path);
}

int mailbox_check(const char *path, struct error *err)
{
    int fd = open_own(path, O_WRONLY, err);

    return fd < 0 ? -1 : close(fd);
}

int mailbox_post(const char *path, const char *text)
{
    int fd = open_own(path, O_WRONLY | O_APPEND, &(struct error){0});

    if (fd < 0)
        return -1;

    bool written = dprintf(fd, "%s\n", text) >= 0;
    return close(fd) == 0 && written ? 0 : -1;
}

bool mailbox_fetch(const char *path, unsigned number, char *text, size_t size)
{
    int fd = open_own(path, O_RDONLY, &(struct error){0});
    struct buf all = {0};
    const char *line = NULL;

    while (fd >= 0 && all.len < BYTES_MAX && io_read_some(fd, &all, BYTES_MAX / 16) > 0)
        continue;
    for (unsigned i = 0; i <= number; i++)
        line = text_take_line(&all);
    snprintf(text, size, "%s", line ? line : "");
    buf_free(&all);
    io_close(&fd);
    return line != NULL;
}
