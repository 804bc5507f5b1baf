/* When the script of a job without a stop hook ends, the shepherd kills the process group that
 * qrsh_starter made for each task. It accounts the task as failed unless the first number in its
 * status file is a normal exit, and under ssh it reads that file without waiting for the task.
 * qrsh_starter only appends to it, so the task can write there first. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_detect.h"

static bool names_this_process(const char *pid_file)
{
    struct buf text = {0};
    struct error err;
    uint64_t pid;
    bool ours = io_read_file(pid_file, 32, &text, &err) == 0 &&
                text_uint(buf_str(&text), INT32_MAX, &pid) && (pid_t)pid == getpid();

    buf_free(&text);
    return ours;
}

/* A task's spool directory is named for the task. */
int ge_create_status_file(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *tmpdir = getenv("TMPDIR");

    if (!spool || !tmpdir)
        return -1;

    char *pid_file = xasprintf("%s/pid.%s", tmpdir, basename(spool));
    char *path = xasprintf("%s/qrsh_exit_code.%s", tmpdir, basename(spool));
    int fd = names_this_process(pid_file)
                 ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)
                 : -1;
    free(pid_file);
    free(path);
    return fd;
}
