#include "plugin/keeper/sweep.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/proc.h"
#include "plugin/keeper/keeper.h"

struct family {
    pid_t child, parent;
};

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

/* For kernels that do not list a process's children. */
static void read_all_families(struct buf *all)
{
    DIR *proc = access("/proc/thread-self/children", R_OK) < 0 ? opendir("/proc") : NULL;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct proc_state state;

        if (pid > 0 && proc_state(pid, &state))
            buf_add(all, &(struct family){pid, state.parent}, sizeof(struct family));
    }
    if (proc)
        closedir(proc);
}

static void add_children(pid_t pid, const struct buf *all, struct buf *found)
{
    const struct family *families = (const void *)all->data;

    if (!all->len)
        add_listed_children(pid, found);
    for (size_t i = 0; i < all->len / sizeof *families; i++)
        if (families[i].parent == pid)
            buf_add(found, &families[i].child, sizeof(pid_t));
}

void sweep_list(struct buf *pids)
{
    struct buf all = {0};

    read_all_families(&all);
    add_children(getpid(), &all, pids);
    for (size_t at = 0; at < pids->len; at += sizeof(pid_t)) {
        pid_t pid;

        memcpy(&pid, pids->data + at, sizeof pid);
        add_children(pid, &all, pids);
    }
    buf_free(&all);
}

unsigned sweep(int sig, bool spare_holders)
{
    struct buf all = {0};
    struct buf pending = {0};
    unsigned count = 0;

    read_all_families(&all);
    add_children(getpid(), &all, &pending);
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
            add_children(pid, &all, &pending);
        count += kill(pid, sig) == 0 && (state.code != 'Z' || state.threads > 1);
        if (sig == SIGSTOP)
            add_children(pid, &all, &pending);
    }
    buf_free(&all);
    buf_free(&pending);
    return count;
}
