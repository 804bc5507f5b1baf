#include "lib/util/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/util/text.h"

int io_write_all(int fd, const void *data, size_t len)
{
    const char *p = data;

    while (len) {
        ssize_t n = write(fd, p, len);

        if (n >= 0) {
            p += n;
            len -= (size_t)n;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

ssize_t io_read_some(int fd, struct buf *in, size_t max)
{
    ssize_t n = read(fd, buf_reserve(in, max), max);

    if (n > 0)
        in->len += (size_t)n;
    return n;
}

static bool names_a_stream(const char *path)
{
    return !strcmp(path, "/dev/null") || !strcmp(path, "/dev/stdin") ||
           text_starts_with(path, "/dev/fd/") || text_starts_with(path, "/proc/self/fd/");
}

int io_open_to_read(const char *path, struct error *err)
{
    bool stream = names_a_stream(path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (stream ? 0 : O_NONBLOCK));
    struct stat st;

    if (fd < 0)
        return error_sys(err, errno, "%s", path);
    if (stream || fstat(fd, &st) < 0 || S_ISREG(st.st_mode))
        return fd;
    close(fd);
    return S_ISDIR(st.st_mode) ? error_sys(err, EISDIR, "%s", path)
                               : error_set(err, "%s: not a regular file", path);
}

int64_t io_copy(int from, int to, uint64_t most)
{
    struct buf chunk = {0};
    uint64_t total = 0;
    ssize_t n = 0;

    while (total < most && (n = io_read_some(from, &chunk, 65536)) > 0 &&
           (n = io_write_all(to, chunk.data, chunk.len)) == 0) {
        total += chunk.len;
        chunk.len = 0;
    }
    buf_free(&chunk);
    return n < 0 ? -1 : (int64_t)total;
}

int io_read_file(const char *path, size_t max, struct buf *out, struct error *err)
{
    size_t start = out->len;
    int fd = io_open_to_read(path, err);
    ssize_t n;

    if (fd < 0)
        return -1;
    do
        n = io_read_some(fd, out, 16384);
    while ((n > 0 && out->len - start <= max) || (n < 0 && errno == EINTR));
    if (n < 0)
        error_sys(err, errno, "%s", path);
    else if (n > 0)
        error_set(err, "%s: larger than %zu bytes", path, max);
    close(fd);
    return n ? -1 : 0;
}

void io_read_tail(int fd, size_t last, struct buf *out)
{
    size_t size = (size_t)MAX(lseek(fd, 0, SEEK_END), 0);
    size_t left = MIN(size, last);
    ssize_t n;

    lseek(fd, (off_t)(size - left), SEEK_SET);
    while (left && (n = io_read_some(fd, out, left)) > 0)
        left -= (size_t)n;
}

int io_create(const char *path, int flags, unsigned *made)
{
    int fd = open(path, flags | O_CREAT | O_CLOEXEC, 0666);
    bool missing = fd < 0 && errno == ENOENT && *path;
    unsigned count = 0;
    int errnum = 0;

    for (const char *slash = path; missing && !errnum && (slash = strchr(slash + 1, '/'));) {
        char *parent = xstrndup(path, (size_t)(slash - path));

        if (access(parent, F_OK) < 0) {
            errnum = mkdir(parent, 0777) < 0 && errno != EEXIST ? errno : 0;
            count++;
        }
        free(parent);
    }
    if (made)
        *made = count;
    if (errnum)
        errno = errnum;
    return missing && !errnum ? open(path, flags | O_CREAT | O_CLOEXEC, 0666) : fd;
}

const char *io_temp_directory(void)
{
    const char *tmpdir = getenv("TMPDIR");

    return tmpdir && *tmpdir == '/' ? tmpdir : "/tmp";
}

int io_scratch_file(struct error *err)
{
    char *path = xasprintf("%s/qtether.XXXXXX", io_temp_directory());
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        error_sys(err, errno, "make a file in %s", io_temp_directory());
    else
        unlink(path);
    free(path);
    return fd;
}

bool io_same_file(int a, int b)
{
    struct stat x;
    struct stat y;

    return fstat(a, &x) == 0 && fstat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

int io_settle(int fd, bool durable)
{
    if (durable)
        return fdatasync(fd) < 0 && errno != EINVAL && errno != EROFS ? -1 : 0;

    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? 0 : close(copy);
}

void io_set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

bool io_stdin_is_null(void)
{
    struct stat st;

    return fstat(STDIN_FILENO, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3);
}

bool io_is_file(int fd)
{
    struct stat st;

    return fstat(fd, &st) == 0 && (S_ISREG(st.st_mode) || S_ISBLK(st.st_mode));
}

mode_t io_umask(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return mask;
}

void io_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* For kernels without close_range. It cannot use opendir, which allocates. */
static bool close_listed_from(int first)
{
    _Alignas(struct dirent64) char list[4096];
    int dir = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    long len;

    if (dir < 0)
        return false;
    while ((len = syscall(SYS_getdents64, dir, list, sizeof list)) > 0) {
        for (long at = 0; at < len;) {
            const struct dirent64 *entry = (const void *)(list + at);
            uint64_t fd;

            if (text_uint(entry->d_name, INT32_MAX, &fd) && (int)fd >= first && (int)fd != dir)
                close((int)fd);
            at += entry->d_reclen;
        }
    }
    close(dir);
    return true;
}

void io_close_from(int first)
{
    struct rlimit limit;

#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    if (close_listed_from(first) || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    for (int fd = first; (rlim_t)fd < limit.rlim_cur; fd++)
        close(fd);
}

void io_let_go_of(int fd)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null < 0 || dup2(null, fd) < 0)
        _exit(EXIT_QTETHER);
    close(null);
}

void io_let_go_of_output(void)
{
    io_let_go_of(STDOUT_FILENO);
    io_let_go_of(STDERR_FILENO);
}

void io_reserve_stdio(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_QTETHER);
}
