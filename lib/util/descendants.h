/* The processes of one task: its process group, what descends from that, and whatever bears its
 * mark. Nothing here waits on a file system, and any thread may call it. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

#include "lib/util/proc.h"

/* The mark is a soft limit too high to have an effect. Unlike a variable or a descriptor it
 * outlasts setsid, env -i and the death of a parent. Since ulimit -a shows it, a task is marked
 * from its start only if it may have to be ended whole. */
#define LINEAGE_RESOURCE RLIMIT_RTTIME

struct lineage {
    pid_t pid;     /* the first process, which leads a group; 0 for none */
    bool reaped;   /* so PID may be another process's by now */
    uint64_t mark; /* 0 for none */
};

/* A mark that is no other task's; 0 if the site has a use for that limit. */
uint64_t lineage_new_mark(void);

/* The same, but the mark that this process bears, if any, finds the new one's bearers too. */
uint64_t lineage_new_inner_mark(void);

/* For the first process, before its exec. Makes system calls only. */
void lineage_take_mark(uint64_t mark);

/* Whether PID is in L's group or bears its mark. Its ancestors are not looked at. */
bool lineage_has(const struct lineage *l, pid_t pid);

/* kill() for the group, unless its number has passed to another. Returns whether it has members;
 * one that has ended counts until it is reaped. */
bool lineage_signal_group(const struct lineage *l, int sig);

/* This host's processes at one moment. It takes some milliseconds, so let tasks share one. */
struct proc_table;

struct proc_entry {
    pid_t pid;
    struct proc_state state;
};

NEVER_NULL struct proc_table *proc_table_take(void);

/* Accepts NULL. */
void proc_table_free(struct proc_table *table);

/* Entry INDEX, or NULL past the last. */
const struct proc_entry *proc_table_at(const struct proc_table *table, size_t index);

/* The next living process of L from *INDEX on, which starts at 0; or NULL. */
const struct proc_entry *descendants_next(const struct proc_table *table, const struct lineage *l,
                                          size_t *index);

/* Sends SIG, or nothing for 0, to each living process of L, and returns how many there were. It
 * first gives them L's mark, so that a later table finds those that the signal orphans. One that
 * forks meanwhile can be missed, so repeat SIGKILL with new tables until none is left. */
unsigned descendants_signal(const struct proc_table *table, const struct lineage *l, int sig);

/* These append a few names, as in "sort (pid 12), tee (pid 14) and 3 more", and return how many
 * processes there are: those alive in GROUP, and those that can write to one of the pipes. */
unsigned proc_table_name_group(const struct proc_table *table, pid_t group, struct buf *out);
unsigned proc_table_name_writers(struct proc_table *table, const ino_t *pipes, size_t count,
                                 struct buf *out);

/* What names the pipe that FD is an end of; 0 for -1. */
ino_t pipe_identity(int fd);
