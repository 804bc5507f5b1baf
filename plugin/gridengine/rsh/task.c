#include "plugin/gridengine/rsh/task.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

static int make_pipes(int theirs[3], int ours[3], bool wants_input, struct error *err)
{
    for (int fd = wants_input ? 0 : 1; fd < 3; fd++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_sys(err, errno, "make a pipe");
        theirs[fd] = ends[fd != 0];
        ours[fd] = ends[fd == 0];
        io_set_nonblocking(ours[fd]);
    }
    return 0;
}

pid_t rsh_task_start(const char *spool, const char *status_file, bool shell, bool wants_input,
                     int fds[3], struct error *err)
{
    const char *root = getenv("SGE_ROOT");
    const char *arch = getenv("SGE_ARCH");
    pid_t pid = -1;

    fds[0] = fds[1] = fds[2] = -1;
    if (!root || !arch)
        return error_set(err, "the shepherd did not set SGE_ROOT and SGE_ARCH");

    char *path = xasprintf("%s/utilbin/%s/qrsh_starter", root, arch);
    char *argv[] = {path, (char *)spool, shell ? NULL : "noshell", NULL};
    struct spawn s = {
        .argv = argv, .env = environ, .lean = true, .fds = {-1, -1, -1}, .fd_count = 3};

    if (access(path, X_OK) < 0) {
        error_sys(err, errno, "run %s", path);
    } else if (make_pipes(s.fds, fds, wants_input, err) == 0) {
        unlink(status_file);
        pid = spawn(&s, NULL, err);
    }
    for (int fd = 0; fd < 3; fd++) {
        io_close(&s.fds[fd]);
        if (pid < 0)
            io_close(&fds[fd]);
    }
    free(path);
    return pid;
}

int rsh_task_status(const char *status_file, int starter_status)
{
    struct buf text = {0};
    struct error err;
    uint64_t status;
    bool found = io_read_file(status_file, 16, &text, &err) == 0;
    char *lines = buf_str(&text);
    /* As for the shepherd, the first counts: a keeper may have written ahead of qrsh_starter. */
    bool written = found && text_uint(strsep(&lines, "\n"), UINT16_MAX, &status);

    buf_free(&text);
    if (written)
        return (int)status;
    return starter_status ? starter_status : W_EXITCODE(EXIT_SHIM, 0);
}

/* Over the old text, so that there is no moment at which the file is missing or empty. */
void rsh_task_record(const char *status_file, int status)
{
    int fd = open(status_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

    if (fd >= 0)
        dprintf(fd, "%-8d", status);
    io_close(&fd);
}
