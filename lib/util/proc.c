#include "lib/util/proc.h"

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
