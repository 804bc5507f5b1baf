#include "lib/util/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    PROC_FILE_MAX = 16 * 1024 * 1024,
    PIECE = 4096
};

bool proc_read(pid_t pid, const char *file, struct buf *out)
{
    char path[384];
    struct error err;

    if (pid)
        snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    else
        snprintf(path, sizeof path, "/proc/%s", file);
    return io_read_file(path, PROC_FILE_MAX, out, &err) == 0;
}

static const char *field(const char *text, const char *label)
{
    const char *found = strstr(text, label);

    return found ? found + strlen(label) : "";
}

bool proc_state(pid_t pid, struct proc_state *state)
{
    struct buf status = {0};
    bool found = proc_read(pid, "status", &status) && status.len;
    const char *text = buf_str(&status);
    const char *name = field(text, "Name:\t");

    snprintf(state->name, sizeof state->name, "%.*s", (int)strcspn(name, "\n"), name);
    state->code = *field(text, "\nState:\t");
    state->parent = (pid_t)strtol(field(text, "\nPPid:\t"), NULL, 10);
    state->user = (uid_t)strtoul(field(text, "\nUid:\t"), NULL, 10);
    state->threads = (unsigned)strtoul(field(text, "\nThreads:\t"), NULL, 10);
    buf_free(&status);
    return found;
}

void proc_children_from(int list, struct buf *out)
{
    struct buf text = {0};
    ssize_t n;
    pid_t pid;

    while ((n = pread(list, buf_reserve(&text, PIECE), PIECE, (off_t)text.len)) > 0)
        text.len += (size_t)n;
    for (char *at = buf_str(&text); (pid = (pid_t)strtol(at, &at, 10)) > 0;)
        buf_add(out, &pid, sizeof pid);
    buf_free(&text);
}

void proc_children(pid_t pid, struct buf *out)
{
    char path[320];

    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);

    DIR *threads = opendir(path);
    for (const struct dirent *thread; threads && (thread = readdir(threads));) {
        snprintf(path, sizeof path, "%s/children", thread->d_name);

        int list = *thread->d_name == '.' ? -1 : openat(dirfd(threads), path, O_RDONLY | O_CLOEXEC);
        if (list >= 0)
            proc_children_from(list, out);
        io_close(&list);
    }
    if (threads)
        closedir(threads);
}
