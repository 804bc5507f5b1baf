#include "lib/util/descendants.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/text.h"

/* A mark is the bits 01, a random number, and a count that is 0 except in an inner mark. */
#define MARK_BIT (UINT64_C(1) << 62)
#define COUNT_MASK ((UINT64_C(1) << 24) - 1)

enum {
    ANCESTORS_MAX = 4096, /* a table is not read at one instant, so it may hold a cycle */
    NAMES_MAX = 3
};

struct proc_row {
    struct proc_entry entry;
    const struct proc_row *parent;
    pid_t group;
    uint64_t mark;
    bool pipes_read;
    struct buf pipes; /* an ino_t for each that it can write to */
};

struct proc_table {
    struct proc_row *rows; /* by pid */
    size_t count;
};

/* A mark goes in the first of these that the site and the user have left unlimited. */
static const int mark_resources[] = {RLIMIT_RTTIME, RLIMIT_RSS, RLIMIT_FSIZE};

bool lineage_is_mark(uint64_t limit)
{
    return limit >> 62 == 1;
}

/* PID 0 is this process. Returns 0 if it has none. */
static uint64_t mark_of(pid_t pid)
{
    struct rlimit64 limit;

    for (size_t i = 0; i < COUNT_OF(mark_resources); i++)
        if (prlimit64(pid, mark_resources[i], NULL, &limit) == 0 && lineage_is_mark(limit.rlim_cur))
            return limit.rlim_cur;
    return 0;
}

static void give_mark(pid_t pid, uint64_t mark)
{
    struct rlimit64 limit;

    for (size_t i = 0; mark && i < COUNT_OF(mark_resources); i++)
        if (prlimit64(pid, mark_resources[i], NULL, &limit) == 0 &&
            limit.rlim_max == RLIM64_INFINITY &&
            (limit.rlim_cur == RLIM64_INFINITY || lineage_is_mark(limit.rlim_cur))) {
            prlimit64(pid, mark_resources[i], &(struct rlimit64){mark, RLIM64_INFINITY}, NULL);
            return;
        }
}

static bool matches(uint64_t borne, uint64_t mark)
{
    return mark && (borne == mark || (borne & ~COUNT_MASK) == mark);
}

uint64_t lineage_new_mark(void)
{
    uint64_t bits;

    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
        return 0;
    return MARK_BIT | (bits % MARK_BIT & ~COUNT_MASK);
}

uint64_t lineage_part_of_mark(uint64_t mark, unsigned index)
{
    return lineage_is_mark(mark) ? mark + index % COUNT_MASK + 1 : 0;
}

uint64_t lineage_new_inner_mark(void)
{
    static atomic_uint made;
    uint64_t own = mark_of(0);

    return !own || own & COUNT_MASK ? lineage_new_mark() : lineage_part_of_mark(own, made++);
}

void lineage_take_mark(uint64_t mark)
{
    give_mark(0, mark);
}

void lineage_drop_mark(void)
{
    give_mark(0, RLIM64_INFINITY);
}

static bool is_among_groups(const struct lineage *l, pid_t group)
{
    return group > 0 && (group == l->pid || group == l->group);
}

/* The kernel gives no process the number of a group that has members. */
static bool owns_group(const struct lineage *l, pid_t group)
{
    return is_among_groups(l, group) && ((group == l->pid && !l->reaped) || getpgid(group) < 0);
}

bool lineage_signal_group(const struct lineage *l, int sig)
{
    bool found = l->group != l->pid && owns_group(l, l->group) && kill(-l->group, sig) == 0;

    return (owns_group(l, l->pid) && kill(-l->pid, sig) == 0) || found;
}

/* One that has gone since it was listed may have handed on children, so it counts too. */
static bool may_be_work(const struct lineage *l, pid_t orphan)
{
    uint64_t mark = mark_of(orphan);
    pid_t group = mark ? 0 : getpgid(orphan);

    if (!matches(mark, l->mark) && group >= 0 && !owns_group(l, group))
        return false;

    pid_t session = getsid(orphan);
    return session < 0 || session == getsid(l->parent);
}

bool lineage_has_work(const struct lineage *l, struct proc_table *(*table)(void *arg), void *arg)
{
    pid_t parent = l->parent ? l->parent : getpid();
    struct buf children = {0};
    bool listed = proc_thread_children(parent, parent, &children);
    bool found = !listed && (errno == EMFILE || errno == ENFILE); /* ask again later */

    for (size_t at = 0; at < children.len && !found; at += sizeof(pid_t)) {
        pid_t pid;

        memcpy(&pid, children.data + at, sizeof pid);
        found = may_be_work(l, pid);
    }
    buf_free(&children);

    /* Any other member of the group is a daemon's child, or the kernel lists no children. */
    return found || (lineage_signal_group(l, 0) && descendants_name_work(table(arg), l, NULL));
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct proc_row *)a)->entry.pid - ((const struct proc_row *)b)->entry.pid;
}

static const struct proc_row *find(const struct proc_table *table, pid_t pid)
{
    return bsearch(&(struct proc_row){.entry.pid = pid}, table->rows, table->count,
                   sizeof *table->rows, by_pid);
}

static struct proc_table *take_table(bool only_ours)
{
    struct proc_table *table = xcalloc(1, sizeof *table);
    DIR *proc = opendir("/proc");
    size_t room = 256;

    table->rows = xcalloc(room, sizeof *table->rows);
    for (const struct dirent *file; proc && (file = readdir(proc));) {
        pid_t pid = (pid_t)strtol(file->d_name, NULL, 10);
        struct proc_row row = {.entry.pid = pid};

        if (pid <= 0 || (only_ours && (getpgid(pid) <= 0 || kill(pid, 0) < 0)) ||
            !proc_state(pid, &row.entry.state))
            continue;
        row.group = getpgid(pid);
        row.mark = mark_of(pid);
        if (table->count == room)
            table->rows = xreallocarray(table->rows, room *= 2, sizeof row);
        table->rows[table->count++] = row;
    }
    if (proc)
        closedir(proc);
    qsort(table->rows, table->count, sizeof *table->rows, by_pid);
    for (size_t i = 0; i < table->count; i++)
        table->rows[i].parent = find(table, table->rows[i].entry.state.parent);
    return table;
}

struct proc_table *proc_table_take(void)
{
    return take_table(false);
}

struct proc_table *proc_table_take_ours(void)
{
    return take_table(true);
}

void proc_table_free(struct proc_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->count; i++)
        buf_free(&table->rows[i].pipes);
    free(table->rows);
    free(table);
}

static bool descends(const struct proc_row *row, const struct lineage *l)
{
    for (int depth = 0; row && depth < ANCESTORS_MAX; depth++, row = row->parent)
        if (row->entry.pid == l->pid || is_among_groups(l, row->group) ||
            matches(row->mark, l->mark))
            return true;
    return false;
}

static bool lives(const struct proc_table *table, pid_t pid)
{
    const struct proc_row *row = find(table, pid);

    return row && proc_alive(&row->entry.state);
}

/* The next living process of L from *INDEX on, or NULL. */
static const struct proc_row *next_row(const struct proc_table *table, const struct lineage *l,
                                       size_t *index)
{
    struct lineage ours = *l; /* without the numbers that have passed to other processes */

    if (l->group == l->pid || lives(table, l->group))
        ours.group = 0;
    if (l->reaped && lives(table, l->pid))
        ours.pid = 0;
    while (*index < table->count) {
        const struct proc_row *row = &table->rows[(*index)++];

        if (proc_alive(&row->entry.state) && descends(row, &ours))
            return row;
    }
    return NULL;
}

const struct proc_entry *descendants_next(const struct proc_table *table, const struct lineage *l,
                                          size_t *index)
{
    const struct proc_row *row = next_row(table, l, index);

    return row ? &row->entry : NULL;
}

unsigned descendants_signal(const struct proc_table *table, const struct lineage *l, int sig)
{
    const struct proc_row *row;
    unsigned count = 0;

    for (size_t at = 0; (row = next_row(table, l, &at));) {
        if (!matches(row->mark, l->mark))
            give_mark(row->entry.pid, l->mark);
        /* A group's members get it at one stroke, and so do those that the table lacks. */
        count += kill(row->entry.pid, is_among_groups(l, row->group) ? 0 : sig) == 0;
    }
    lineage_signal_group(l, sig);
    return count;
}

/* Appends a pid_t for each. ALL is NULL where the kernel lists a process's children. */
static void add_children(pid_t pid, const struct proc_table *all, struct buf *found)
{
    if (!all)
        proc_children(pid, found);
    for (size_t i = 0; all && i < all->count; i++)
        if (all->rows[i].entry.state.parent == pid)
            buf_add(found, &all->rows[i].entry.pid, sizeof pid);
}

unsigned descendants_sweep(int sig, const char *spared)
{
    struct proc_table *all = access("/proc/thread-self/children", R_OK) ? proc_table_take() : NULL;
    struct buf pending = {0};
    unsigned count = 0;

    add_children(getpid(), all, &pending);
    while (pending.len) {
        struct proc_state state;
        pid_t pid;

        memcpy(&pid, pending.data, sizeof pid);
        buf_drop(&pending, sizeof pid);
        if (!proc_state(pid, &state) || (spared && !strcmp(state.name, spared)))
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

static void add_name(const struct proc_row *row, unsigned *count, struct buf *out)
{
    if (++*count > NAMES_MAX || !out)
        return;

    size_t start = out->len;
    buf_printf(out, "%s%s (pid %d)", *count > 1 ? ", " : "", row->entry.state.name,
               (int)row->entry.pid);
    text_make_printable(out->data + start, out->len - start);
}

static unsigned end_names(unsigned count, struct buf *out)
{
    if (count > NAMES_MAX && out)
        buf_printf(out, " and %u more", count - NAMES_MAX);
    return count;
}

unsigned descendants_name_work(const struct proc_table *table, const struct lineage *l,
                               struct buf *out)
{
    pid_t first_group = l->group ? l->group : l->pid;
    const struct proc_row *row;
    unsigned count = 0;

    for (size_t at = 0; (row = next_row(table, l, &at));)
        if (row->group == first_group || getsid(row->entry.pid) == getsid(l->parent))
            add_name(row, &count, out);
    return end_names(count, out);
}

/* It reads the links and never follows one, which could lead to a file system that hangs. */
static void read_pipes(struct proc_row *row)
{
    static const char label[] = "pipe:[";
    char path[64];

    row->pipes_read = true;
    snprintf(path, sizeof path, "/proc/%d/fd", (int)row->entry.pid);

    DIR *fds = opendir(path);
    for (const struct dirent *fd; fds && (fd = readdir(fds));) {
        char target[64] = "";
        struct stat link;

        if (readlinkat(dirfd(fds), fd->d_name, target, sizeof target - 1) > 0 &&
            text_starts_with(target, label) &&
            fstatat(dirfd(fds), fd->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            link.st_mode & S_IWUSR)
            buf_add(&row->pipes, &(ino_t){strtoull(target + strlen(label), NULL, 10)},
                    sizeof(ino_t));
    }
    if (fds)
        closedir(fds);
}

static bool writes_to(struct proc_row *row, const ino_t *pipes, size_t count)
{
    if (!row->pipes_read)
        read_pipes(row);
    for (size_t at = 0; at < row->pipes.len; at += sizeof *pipes)
        for (size_t i = 0; i < count; i++)
            if (!memcmp(row->pipes.data + at, &pipes[i], sizeof *pipes))
                return true;
    return false;
}

unsigned proc_table_name_writers(struct proc_table *table, const ino_t *pipes, size_t count,
                                 struct buf *out)
{
    unsigned found = 0;

    for (struct proc_row *row = table->rows; row < table->rows + table->count; row++)
        if (writes_to(row, pipes, count))
            add_name(row, &found, out);
    return end_names(found, out);
}

ino_t pipe_identity(int fd)
{
    struct stat st;

    return fstat(fd, &st) == 0 ? st.st_ino : 0;
}
