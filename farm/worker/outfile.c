#include "farm/worker/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/io.h"

static int fail(const struct outfile *f, int errnum, struct error *err)
{
    return error_sys(err, errnum, "cannot write %.800s", f->name);
}

static char *path_of(const char *cwd, const char *name)
{
    return *name == '/' ? xstrdup(name) : xasprintf("%s/%s", cwd, name);
}

void outfile_take_over(const char *cwd, const char *name)
{
    char *path = path_of(cwd, name);
    struct stat st;

    if (lstat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, W_OK) == 0)
        unlink(path);
    free(path);
}

bool outfile_is_fifo(const char *cwd, const char *name)
{
    char *path = path_of(cwd, name);
    struct stat st;
    bool is_fifo = stat(path, &st) == 0 && S_ISFIFO(st.st_mode);

    free(path);
    return is_fifo;
}

int outfile_open(struct outfile *f, const char *cwd, const char *name, struct error *err)
{
    char *path = path_of(cwd, name);

    *f = (struct outfile){.name = name};
    f->fd = io_create(path, O_WRONLY | O_TRUNC | O_NOCTTY, &f->made);
    if (f->fd < 0) {
        fail(f, errno, err);
        free(path);
        return -1;
    }
    f->path = path;
    return 0;
}

int outfile_write(struct outfile *f, const char *data, size_t len, struct error *err)
{
    f->written = true;
    return io_write_all(f->fd, data, len) < 0 ? fail(f, errno, err) : 0;
}

void outfile_start_sync(const struct outfile *f)
{
    if (f->path && f->written)
        sync_file_range(f->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

/* Some file systems cannot sync a directory, and one need not be readable. */
static void sync_directories(struct outfile *f, struct strv *synced)
{
    for (unsigned level = 0; level <= f->made; level++) {
        char *slash = strrchr(f->path, '/');

        slash[slash == f->path] = '\0';
        if (strv_has(synced, f->path))
            continue;
        strv_add(synced, f->path);

        int fd = open(f->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
            fsync(fd);
        io_close(&fd);
    }
}

int outfile_close(struct outfile *f, struct strv *synced, struct error *err)
{
    if (!f->path)
        return 0;

    int errnum = synced && io_settle(f->fd, true) < 0 ? errno : 0;
    if (close(f->fd) < 0 && !errnum)
        errnum = errno;
    if (synced)
        sync_directories(f, synced);
    free(f->path);
    f->path = NULL;
    return errnum ? fail(f, errnum, err) : 0;
}
