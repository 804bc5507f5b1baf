#include "lib/util/proc.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"

enum {
    PROC_FILE_MAX = 16 * 1024 * 1024
};

bool proc_read(pid_t pid, const char *file, struct buf *out)
{
    char path[384];
    struct error err;

    if (pid)
        snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    else
        snprintf(path, sizeof path, "/proc/%s", file);
    if (io_read_file(path, PROC_FILE_MAX, out, &err) == 0)
        return true;
    errno = err.errnum;
    return false;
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
    state->file_bytes = strtoull(field(text, "\nRssFile:\t"), NULL, 10) * 1024;
    state->held_bytes = strtoull(field(text, "\nVmRSS:\t"), NULL, 10) * 1024 - state->file_bytes;
    buf_free(&status);
    return found;
}

bool proc_thread_children(pid_t pid, pid_t thread, struct buf *out)
{
    struct buf text = {0};
    char file[64];
    pid_t child;

    snprintf(file, sizeof file, "task/%d/children", (int)thread);
    if (!proc_read(pid, file, &text)) {
        buf_free(&text);
        return false;
    }
    for (char *at = buf_str(&text); (child = (pid_t)strtol(at, &at, 10)) > 0;)
        buf_add(out, &child, sizeof child);
    buf_free(&text);
    return true;
}

void proc_children(pid_t pid, struct buf *out)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);

    DIR *threads = opendir(path);
    for (const struct dirent *thread; threads && (thread = readdir(threads));)
        if (*thread->d_name != '.')
            proc_thread_children(pid, (pid_t)strtol(thread->d_name, NULL, 10), out);
    if (threads)
        closedir(threads);
}
