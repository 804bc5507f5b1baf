#include "lib/util/descendants.h"

#include <dirent.h>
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

struct row {
    struct proc_entry entry;
    const struct row *parent;
    pid_t group;
    struct rlimit64 limit;
    bool pipes_read;
    struct buf pipes; /* an ino_t for each that it can write to */
};

struct proc_table {
    struct row *rows; /* by pid */
    size_t count;
};

static bool is_mark(uint64_t value)
{
    return value >> 62 == 1;
}

static bool may_be_marked(const struct rlimit64 *limit)
{
    return limit->rlim_max == RLIM64_INFINITY &&
           (limit->rlim_cur == RLIM64_INFINITY || is_mark(limit->rlim_cur));
}

static bool bears(const struct rlimit64 *limit, uint64_t mark)
{
    return mark && (limit->rlim_cur == mark || (limit->rlim_cur & ~COUNT_MASK) == mark);
}

uint64_t lineage_new_mark(void)
{
    struct rlimit64 own;
    uint64_t bits;

    if (getrlimit64(LINEAGE_RESOURCE, &own) < 0 || !may_be_marked(&own))
        return 0;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
        return 0;
    return MARK_BIT | (bits % MARK_BIT & ~COUNT_MASK);
}

uint64_t lineage_new_inner_mark(void)
{
    static atomic_uint made;
    struct rlimit64 own;

    if (getrlimit64(LINEAGE_RESOURCE, &own) < 0 || !is_mark(own.rlim_cur) ||
        own.rlim_cur & COUNT_MASK)
        return lineage_new_mark();
    return own.rlim_cur + made++ % COUNT_MASK + 1;
}

static void give_mark(pid_t pid, uint64_t mark)
{
    if (mark)
        prlimit64(pid, LINEAGE_RESOURCE, &(struct rlimit64){mark, RLIM64_INFINITY}, NULL);
}

void lineage_take_mark(uint64_t mark)
{
    give_mark(0, mark);
}

/* The kernel gives no process the number of a group that has members. */
static bool owns_group(const struct lineage *l)
{
    return l->pid > 0 && (!l->reaped || getpgid(l->pid) < 0);
}

bool lineage_has(const struct lineage *l, pid_t pid)
{
    struct rlimit64 limit;

    return (getpgid(pid) == l->pid && owns_group(l)) ||
           (prlimit64(pid, LINEAGE_RESOURCE, NULL, &limit) == 0 && bears(&limit, l->mark));
}

bool lineage_signal_group(const struct lineage *l, int sig)
{
    return owns_group(l) && kill(-l->pid, sig) == 0;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct row *)a)->entry.pid - ((const struct row *)b)->entry.pid;
}

static const struct row *find(const struct proc_table *table, pid_t pid)
{
    return bsearch(&(struct row){.entry.pid = pid}, table->rows, table->count, sizeof *table->rows,
                   by_pid);
}

struct proc_table *proc_table_take(void)
{
    struct proc_table *table = xcalloc(1, sizeof *table);
    DIR *proc = opendir("/proc");
    size_t room = 256;

    table->rows = xcalloc(room, sizeof *table->rows);
    for (const struct dirent *file; proc && (file = readdir(proc));) {
        pid_t pid = (pid_t)strtol(file->d_name, NULL, 10);
        struct row row = {.entry.pid = pid};

        if (pid <= 0 || !proc_state(pid, &row.entry.state))
            continue;
        row.group = getpgid(pid);
        prlimit64(pid, LINEAGE_RESOURCE, NULL, &row.limit);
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

void proc_table_free(struct proc_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->count; i++)
        buf_free(&table->rows[i].pipes);
    free(table->rows);
    free(table);
}

const struct proc_entry *proc_table_at(const struct proc_table *table, size_t index)
{
    return index < table->count ? &table->rows[index].entry : NULL;
}

static bool descends(const struct row *row, pid_t pid, uint64_t mark)
{
    for (int depth = 0; row && depth < ANCESTORS_MAX; depth++, row = row->parent)
        if ((pid && (row->entry.pid == pid || row->group == pid)) || bears(&row->limit, mark))
            return true;
    return false;
}

/* Returns the index of the next one from INDEX on, or the count. */
static size_t next_of(const struct proc_table *table, const struct lineage *l, size_t index)
{
    const struct row *heir = l->reaped ? find(table, l->pid) : NULL;
    pid_t pid = heir && proc_alive(&heir->entry.state) ? 0 : l->pid;

    while (index < table->count && !(proc_alive(&table->rows[index].entry.state) &&
                                     descends(&table->rows[index], pid, l->mark)))
        index++;
    return index;
}

const struct proc_entry *descendants_next(const struct proc_table *table, const struct lineage *l,
                                          size_t *index)
{
    *index = next_of(table, l, *index);
    return proc_table_at(table, (*index)++);
}

unsigned descendants_signal(const struct proc_table *table, const struct lineage *l, int sig)
{
    unsigned count = 0;

    for (size_t i = 0; (i = next_of(table, l, i)) < table->count; i++) {
        const struct row *row = &table->rows[i];

        if (!bears(&row->limit, l->mark) && may_be_marked(&row->limit))
            give_mark(row->entry.pid, l->mark);
        /* The group's members get it at one stroke, and so do those that the table lacks. */
        count += kill(row->entry.pid, row->group == l->pid ? 0 : sig) == 0;
    }
    lineage_signal_group(l, sig);
    return count;
}

static void add_name(const struct row *row, unsigned *count, struct buf *out)
{
    size_t start = out->len;

    if (++*count > NAMES_MAX)
        return;
    buf_printf(out, "%s%s (pid %d)", *count > 1 ? ", " : "", row->entry.state.name,
               (int)row->entry.pid);
    text_make_printable(out->data + start, out->len - start);
}

static unsigned end_names(unsigned count, struct buf *out)
{
    if (count > NAMES_MAX)
        buf_printf(out, " and %u more", count - NAMES_MAX);
    return count;
}

unsigned proc_table_name_group(const struct proc_table *table, pid_t group, struct buf *out)
{
    unsigned count = 0;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        if (row->group == group && proc_alive(&row->entry.state))
            add_name(row, &count, out);
    return end_names(count, out);
}

/* It reads the links and never follows one, which could lead to a file system that hangs. */
static void read_pipes(struct row *row)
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

static bool writes_to(struct row *row, const ino_t *pipes, size_t count)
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

    for (struct row *row = table->rows; row < table->rows + table->count; row++)
        if (writes_to(row, pipes, count))
            add_name(row, &found, out);
    return end_names(found, out);
}

ino_t pipe_identity(int fd)
{
    struct stat st;

    return fstat(fd, &st) == 0 ? st.st_ino : 0;
}
