#include "lib/job/faillog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/text.h"

#define SENDER "sender="

enum {
    FIRST_USER = 1000,
    NOBODY = 65534 /* root, on a file system that squashes it */
};

int faillog_open(const char *path, struct stat *st, struct error *err)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 && errno == ELOOP)
        return error_set(err, "%s is a symbolic link", path);
    if (fd < 0)
        return error_sys(err, errno, "read %s", path);
    if (fstat(fd, st) < 0 || !S_ISREG(st->st_mode))
        error_set(err, "%s is not a regular file", path);
    else if (st->st_uid >= FIRST_USER && st->st_uid != NOBODY)
        error_set(err, "%s belongs to uid %u, which is no system account", path, st->st_uid);
    else if (st->st_mode & (S_IWGRP | S_IWOTH))
        error_set(err, "%s can be written by others than its owner", path);
    else
        return fd;
    close(fd);
    return -1;
}

const char *faillog_message(const char *line, uint32_t *uid)
{
    char digits[16];
    uint64_t number;

    if (!text_starts_with(line, SENDER))
        return NULL;
    line += strlen(SENDER);

    size_t len = strcspn(line, " ");
    if (len >= sizeof digits)
        return NULL;
    snprintf(digits, sizeof digits, "%.*s", (int)len, line);
    if (!text_uint(digits, UINT32_MAX, &number))
        return NULL;
    *uid = (uint32_t)number;
    return line + len;
}
