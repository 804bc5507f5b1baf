#include "lib/util/proc_usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/descendants.h"
#include "lib/util/text.h"

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_USER_TIME = 14,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_RSS = 24,
};

/* Returns "" for a file that cannot be read. The text lasts until TEXT is next used. */
static const char *read_proc(struct buf *text, pid_t pid, const char *name)
{
    buf_drop(text, text->len);
    proc_read(pid, name, text);
    return buf_str(text);
}

static void add_usage(struct task_usage *f, const char *line)
{
    const char *close = strrchr(line, ')'); /* the name may hold one too */

    if (!close || strlen(close) < 4)
        return;

    char *rest = (char *)close + 3;
    for (int field = STAT_STATE + 1; field <= STAT_RSS; field++) {
        uint64_t value = strtoull(rest, &rest, 10);

        if (field >= STAT_USER_TIME && field <= STAT_CHILDREN_SYSTEM_TIME)
            f->cpu_ms += value * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
        else if (field == STAT_RSS)
            f->rss_bytes += value * (uint64_t)sysconf(_SC_PAGESIZE);
    }
}

/* The file system that a kernel function belongs to. Some of them sleep in state S. */
static const char *filesystem_of(const char *function)
{
    static const struct {
        const char *prefix, *filesystem;
    } known[] = {
        {"request_wait_answer", "FUSE"},
        {"fuse_simple_request", "FUSE"},
        {"__fuse_", "FUSE"},
        {"fuse_get_req", "FUSE"},
        {"fuse_lock_inode", "FUSE"},
        {"nfs", "NFS"},
        {"rpc_wait", "NFS"},
        {"__rpc_", "NFS"},
        {"ptlrpc_", "Lustre"},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_starts_with(function, known[i].prefix))
            return known[i].filesystem;
    return NULL;
}

static void note_activity(struct task_usage *f, const struct proc_entry *p, struct buf *text)
{
    char state = p->state.code;
    const char *function = state == 'S' || state == 'D' ? read_proc(text, p->pid, "wchan") : "";
    const char *filesystem = filesystem_of(function);
    enum activity activity = state == 'R' ? ACTIVITY_RUNNING : ACTIVITY_SLEEPING;

    if (state == 'T' || state == 't')
        activity = ACTIVITY_STOPPED;
    if (state == 'D' || filesystem)
        activity = ACTIVITY_BLOCKED;
    /* A parent that waits in vfork() for a stuck child says less than the child. */
    if (activity == ACTIVITY_BLOCKED && (filesystem || !*f->waits_for))
        snprintf(f->waits_for, sizeof f->waits_for, "%s: %s (pid %d) is in %s",
                 filesystem ? filesystem : "the kernel", p->state.name, (int)p->pid,
                 strlen(function) > 1 ? function : "a function that the kernel does not name");
    f->activity = MAX(f->activity, activity);
}

void proc_usage_add_thread(struct task_usage *f, pid_t thread)
{
    struct proc_entry p = {.pid = thread};
    struct buf text = {0};

    if (proc_state(thread, &p.state))
        note_activity(f, &p, &text);
    buf_free(&text);
}

static uint64_t meminfo_bytes(const char *meminfo, const char *label)
{
    const char *line = strstr(meminfo, label);

    return line ? strtoull(line + strlen(label), NULL, 10) * 1024 : 0;
}

static void read_memory(struct proc_usage *c, struct buf *text)
{
    static const char label[] = "some avg10=";
    const char *meminfo = read_proc(text, 0, "meminfo");

    c->memory_total = meminfo_bytes(meminfo, "MemTotal:");
    c->memory_available = meminfo_bytes(meminfo, "MemAvailable:");
    const char *pressure = read_proc(text, 0, "pressure/memory");

    c->memory_pressure =
        text_starts_with(pressure, label) ? strtod(pressure + strlen(label), NULL) : -1;
}

void proc_usage_take(struct proc_usage *c)
{
    struct buf text = {0};

    read_memory(c, &text);

    struct proc_table *all = c->count ? proc_table_take() : NULL;
    for (struct task_usage *f = c->tasks; f < c->tasks + c->count; f++) {
        const struct lineage lineage = {.pid = f->pid};
        const struct proc_entry *p;

        for (size_t at = 0; (p = descendants_next(all, &lineage, &at));) {
            f->processes++;
            add_usage(f, read_proc(&text, p->pid, "stat"));
            note_activity(f, p, &text);
        }
    }
    proc_table_free(all);
    buf_free(&text);
}
