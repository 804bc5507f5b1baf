#include "node/keeper/sweep.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/descendants.h"
#include "node/keeper/keeper.h"

static void add_listed_children(pid_t pid, struct buf *found)
{
    char path[320];

    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);

    DIR *threads = opendir(path);
    for (const struct dirent *thread; threads && (thread = readdir(threads));) {
        struct buf list = {0};
        char *end;

        if (thread->d_name[0] == '.')
            continue;
        snprintf(path, sizeof path, "task/%s/children", thread->d_name);
        proc_read(pid, path, &list);
        for (char *p = buf_str(&list);; p = end) {
            pid_t child = (pid_t)strtol(p, &end, 10);

            if (child <= 0)
                break;
            buf_add(found, &child, sizeof child);
        }
        buf_free(&list);
    }
    if (threads)
        closedir(threads);
}

static void add_children(pid_t pid, const struct proc_table *all, struct buf *found)
{
    const struct proc_entry *p;

    if (!all)
        add_listed_children(pid, found);
    for (size_t i = 0; all && (p = proc_table_at(all, i)); i++)
        if (p->state.parent == pid)
            buf_add(found, &p->pid, sizeof p->pid);
}

unsigned sweep(int sig, bool spare_holders)
{
    /* Some kernels do not list a process's children. */
    struct proc_table *all = access("/proc/thread-self/children", R_OK) ? proc_table_take() : NULL;
    struct buf pending = {0};
    unsigned count = 0;

    add_children(getpid(), all, &pending);
    while (pending.len) {
        struct proc_state state;
        pid_t pid;

        memcpy(&pid, pending.data, sizeof pid);
        buf_drop(&pending, sizeof pid);
        if (!proc_state(pid, &state) || (spare_holders && !strcmp(state.name, HOLDER_NAME)))
            continue;
        /* Children are listed before a signal that may orphan them, but after a stop, which a
         * fork may have just beaten. A zombie is signalled too: its other threads may live. */
        if (sig != SIGSTOP)
            add_children(pid, all, &pending);
        count += kill(pid, sig) == 0 && proc_alive(&state);
        if (sig == SIGSTOP)
            add_children(pid, all, &pending);
    }
    proc_table_free(all);
    buf_free(&pending);
    return count;
}
