/* The processes of one task: its process group, what descends from that, and whatever bears its
 * mark. Nothing here waits on a file system, and any thread may call it. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

#include "lib/util/proc.h"

struct proc_table;

/* A mark is a soft limit too high to have an effect. Unlike a variable or a descriptor it outlasts
 * setsid, env -i and the death of a parent. Since ulimit -a shows it, a shim's command has none. */
struct lineage {
    pid_t pid;     /* the first process; 0 for none */
    pid_t group;   /* in which it was started, if it does not lead that; else 0 or PID */
    pid_t parent;  /* the subreaper that started it; 0 for this process */
    bool reaped;   /* so PID may be another process's by now */
    uint64_t mark; /* 0 for none */
};

/* A mark that is no other task's. */
uint64_t lineage_new_mark(void);

bool lineage_is_mark(uint64_t limit);

/* The same, but the mark that this process bears, if any, finds the new one's bearers too. */
uint64_t lineage_new_inner_mark(void);

/* Number INDEX of the marks that a new MARK finds too; 0 if MARK is none. */
uint64_t lineage_part_of_mark(uint64_t mark, unsigned index);

/* For the first process, before its exec. Makes system calls only. */
void lineage_take_mark(uint64_t mark);

/* Leaves the task that this process belongs to, if it is also out of that one's group. */
void lineage_drop_mark(void);

/* Whether L, whose first process was reaped, has left work behind: a process that is no daemon,
 * which is one that has left by setsid. One that has ended can count until its parent has reaped
 * it. TABLE gives this host's processes, and is called only where nothing cheaper can tell. */
bool lineage_has_work(const struct lineage *l, struct proc_table *(*table)(void *arg), void *arg);

/* kill() for the group, and for one that the first process has founded since, unless their numbers
 * have passed to others. Returns whether there are members; one that has ended counts until it is
 * reaped. */
bool lineage_signal_group(const struct lineage *l, int sig);

/* Sends SIG, or nothing for 0, to each living descendant of this process, and returns how many
 * there were. Only a subreaper keeps its orphans among them. It passes over a process that is
 * called SPARED, which may be NULL, and what is below that. One that forks meanwhile can be missed,
 * so repeat until none is left. */
unsigned descendants_sweep(int sig, const char *spared);

struct proc_entry {
    pid_t pid;
    struct proc_state state;
};

/* This host's processes at one moment. It takes some milliseconds, so let tasks share one. */
NEVER_NULL struct proc_table *proc_table_take(void);

/* The same without the kernel's threads and what we may not signal, which is much quicker. */
NEVER_NULL struct proc_table *proc_table_take_ours(void);

/* Accepts NULL. */
void proc_table_free(struct proc_table *table);

/* The next living process of L from *INDEX on, which starts at 0; or NULL. */
const struct proc_entry *descendants_next(const struct proc_table *table, const struct lineage *l,
                                          size_t *index);

/* Sends SIG, or nothing for 0, to each living process of L, and returns how many there were. It
 * first gives them L's mark, so that a later table finds those that the signal orphans. One that
 * forks meanwhile can be missed, so repeat SIGKILL with new tables until none is left. */
unsigned descendants_signal(const struct proc_table *table, const struct lineage *l, int sig);

/* These append a few names to OUT, unless that is NULL, as in "sort (pid 12), tee (pid 14) and 3
 * more", and return how many processes there are. The first is for a task's work. The second is
 * for those that can write to one of the pipes. */
unsigned descendants_name_work(const struct proc_table *table, const struct lineage *l,
                               struct buf *out);
unsigned proc_table_name_writers(struct proc_table *table, const ino_t *pipes, size_t count,
                                 struct buf *out);

/* What names the pipe that FD is an end of; 0 for -1. */
ino_t pipe_identity(int fd);
