#include "farm/worker/orphans.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/io.h"

struct orphans {
    int list; /* the main thread's children; -1 if the kernel has no such file */
    pid_t session;
    atomic_uint killed;

    pthread_mutex_t lock; /* a list that is read while a child is reaped may lack another */
    struct buf pids;
};

static bool reap(struct orphans *o, pid_t pid, int flags)
{
    int status;

    if (waitpid(pid, &status, WNOHANG | flags) <= 0)
        return false;
    o->killed +=
        WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM);
    return true;
}

/* Reaps those that have ended, and says whether one of L lives. L may be NULL. */
static bool visit(struct orphans *o, const struct lineage *l)
{
    bool found = false;

    pthread_mutex_lock(&o->lock);
    for (bool again = o->list >= 0; again && !found;) {
        again = false;
        o->pids.len = 0;
        proc_children_from(o->list, &o->pids);
        for (size_t at = 0; at < o->pids.len; at += sizeof(pid_t)) {
            pid_t pid;

            memcpy(&pid, o->pids.data + at, sizeof pid);
            if (reap(o, pid, 0))
                again = true; /* it has handed us its children */
            else if (l && getsid(pid) == o->session)
                found |= lineage_has(l, pid);
        }
    }
    pthread_mutex_unlock(&o->lock);
    return found;
}

void orphans_reap(struct orphans *o)
{
    visit(o, NULL);
}

unsigned orphans_killed(const struct orphans *o)
{
    return o->killed;
}

bool orphans_remain(struct orphans *o, const struct lineage *l)
{
    while (reap(o, -1, __WNOTHREAD)) /* older kernels hand orphans to this thread */
        continue;
    if (visit(o, l))
        return true;
    if (!lineage_signal_group(l, 0))
        return false;

    /* Its parent is a daemon, or we have no list. It may also be one that nobody reaps. */
    struct proc_table *table = proc_table_take();
    bool lives = descendants_name_work(table, l, NULL) > 0;

    proc_table_free(table);
    return lives;
}

struct orphans *orphans_new(void)
{
    struct orphans *o = xcalloc(1, sizeof *o);
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    o->list = open(path, O_RDONLY | O_CLOEXEC);
    o->session = getsid(0);
    pthread_mutex_init(&o->lock, NULL);
    if (o->list >= 0)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    return o;
}

void orphans_free(struct orphans *o)
{
    io_close(&o->list);
    buf_free(&o->pids);
    free(o);
}
