#include "lib/client/key_drop.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/job/statedir.h"
#include "lib/util/io.h"
#include "lib/util/text.h"

bool key_drop_leave(const char *path, const struct fingerprint *key)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool written = fd >= 0 && io_write_all(fd, key->hex, strlen(key->hex)) == 0;

    return fd >= 0 && close(fd) == 0 && written;
}

bool key_drop_take(const char *path, struct fingerprint *key)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char text[sizeof key->hex + 1] = "";
    struct stat st;
    bool found = fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_uid == getuid() &&
                 !(st.st_mode & (S_IWGRP | S_IWOTH)) && read(fd, text, sizeof text - 1) > 0 &&
                 fingerprint_parse(key, text);

    io_close(&fd);
    if (found)
        unlink(path);
    return found;
}

unsigned key_drop_guest_number(const struct fingerprint *key)
{
    return (unsigned)text_hash(key->hex) | 1;
}

char *key_drop_of_guest(unsigned number)
{
    char *directory = statedir_path();
    char *path = xasprintf("%s/%u.qtguest", directory, number);

    free(directory);
    return path;
}
