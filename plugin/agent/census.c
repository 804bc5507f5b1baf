#include "plugin/agent/census.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/proc.h"
#include "lib/base/text.h"
#include "plugin/keeper/sweep.h"

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_USER_TIME = 14,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_RSS = 24,
};

enum {
    ANCESTORS_MAX = 256
};

struct process {
    pid_t pid, parent, group;
    char state;
    char name[16];
    uint64_t ticks, pages;
    struct family *family; /* set for a task's first process */
};

struct processes {
    struct process *at; /* by pid */
    size_t count;
};

/* Returns "" for a file that cannot be read. The text lasts until TEXT is next used. */
static const char *read_proc(struct buf *text, pid_t pid, const char *name)
{
    buf_drop(text, text->len);
    proc_read(pid, name, text);
    return buf_str(text);
}

static bool parse_stat(const char *line, struct process *p)
{
    const char *open = strchr(line, '(');
    const char *close = strrchr(line, ')'); /* the name may hold one too */

    if (!open || !close || close < open || strlen(close) < 4)
        return false;
    snprintf(p->name, sizeof p->name, "%.*s", (int)(close - open - 1), open + 1);
    p->state = close[2];
    char *rest = (char *)close + 3;

    for (int field = STAT_PARENT; field <= STAT_RSS; field++) {
        uint64_t value = strtoull(rest, &rest, 10);

        if (field == STAT_PARENT)
            p->parent = (pid_t)value;
        else if (field == STAT_GROUP)
            p->group = (pid_t)value;
        else if (field >= STAT_USER_TIME && field <= STAT_CHILDREN_SYSTEM_TIME)
            p->ticks += value;
        else if (field == STAT_RSS)
            p->pages = value;
    }
    return true;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static struct processes list_processes(struct buf *text)
{
    struct buf pids = {0};

    sweep_list(&pids);
    struct processes all = {xcalloc(pids.len / sizeof(pid_t) + 1, sizeof *all.at), 0};

    for (size_t at = 0; at < pids.len; at += sizeof(pid_t)) {
        struct process p = {0};

        memcpy(&p.pid, pids.data + at, sizeof p.pid);
        if (parse_stat(read_proc(text, p.pid, "stat"), &p))
            all.at[all.count++] = p;
    }
    buf_free(&pids);
    qsort(all.at, all.count, sizeof *all.at, by_pid);
    return all;
}

static struct process *find(const struct processes *all, pid_t pid)
{
    return bsearch(&(struct process){.pid = pid}, all->at, all->count, sizeof *all->at, by_pid);
}

static struct family *family_of(const struct processes *all, const struct process *p)
{
    for (int depth = 0; p && depth < ANCESTORS_MAX; depth++, p = find(all, p->parent)) {
        const struct process *head = p->family ? p : find(all, p->group);

        if (head && head->family)
            return head->family;
    }
    return NULL;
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

static void note_activity(struct family *f, const struct process *p, struct buf *text)
{
    const char *function =
        p->state == 'S' || p->state == 'D' ? read_proc(text, p->pid, "wchan") : "";
    const char *filesystem = filesystem_of(function);
    enum activity activity = p->state == 'R' ? ACTIVITY_RUNNING : ACTIVITY_SLEEPING;

    if (p->state == 'T' || p->state == 't')
        activity = ACTIVITY_STOPPED;
    if (p->state == 'D' || filesystem)
        activity = ACTIVITY_BLOCKED;
    /* A parent that waits in vfork() for a stuck child says less than the child. */
    if (activity == ACTIVITY_BLOCKED && (filesystem || !*f->waits_for))
        snprintf(f->waits_for, sizeof f->waits_for, "%s: %s (pid %d) is in %s",
                 filesystem ? filesystem : "the kernel", p->name, (int)p->pid,
                 strlen(function) > 1 ? function : "a function that the kernel does not name");
    f->activity = MAX(f->activity, activity);
}

static uint64_t meminfo_bytes(const char *meminfo, const char *label)
{
    const char *line = strstr(meminfo, label);

    return line ? strtoull(line + strlen(label), NULL, 10) * 1024 : 0;
}

static void read_memory(struct census *c, struct buf *text)
{
    static const char label[] = "some avg10=";
    const char *meminfo = read_proc(text, 0, "meminfo");

    c->memory_total = meminfo_bytes(meminfo, "MemTotal:");
    c->memory_available = meminfo_bytes(meminfo, "MemAvailable:");
    const char *pressure = read_proc(text, 0, "pressure/memory");

    c->memory_pressure =
        text_starts_with(pressure, label) ? strtod(pressure + strlen(label), NULL) : -1;
}

void census_take(struct census *c)
{
    struct buf text = {0};

    read_memory(c, &text);
    struct processes all = c->count ? list_processes(&text) : (struct processes){0};

    for (size_t i = 0; i < c->count; i++) {
        struct process *head = find(&all, c->families[i].pid);

        if (head)
            head->family = &c->families[i];
    }
    for (size_t i = 0; i < all.count; i++) {
        const struct process *p = &all.at[i];
        struct family *f = family_of(&all, p);

        if (!f)
            continue;
        f->processes++;
        f->cpu_ms += p->ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
        f->rss_bytes += p->pages * (uint64_t)sysconf(_SC_PAGESIZE);
        note_activity(f, p, &text);
    }
    free(all.at);
    buf_free(&text);
}
