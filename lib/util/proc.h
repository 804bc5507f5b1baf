/* What /proc says of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/util/buf.h"

struct proc_state {
    char name[16];
    char code; /* R, S, D, T, Z ... */
    pid_t parent;
    uid_t user; /* the real one */
    unsigned threads;
    uint64_t file_bytes, held_bytes; /* resident: of files, and the rest */
};

/* Appends /proc/PID/FILE to OUT, or for 0 /proc/FILE. Files that need the process's memory, such as
 * environ, can block while it is stuck on a file system. Returns false with errno. */
bool proc_read(pid_t pid, const char *file, struct buf *out);

/* From /proc/PID/status, which does not block. Returns false if there is no such process. */
bool proc_state(pid_t pid, struct proc_state *state);

/* Appends a pid_t for each child of PID. Some kernels list none. */
void proc_children(pid_t pid, struct buf *out);

/* The same for one of its threads. Orphans go to the one whose number is PID. Returns as
 * proc_read() does. */
bool proc_thread_children(pid_t pid, pid_t thread, struct buf *out);

/* A zombie's other threads may live. */
static inline bool proc_alive(const struct proc_state *state)
{
    return state->code != 'Z' || state->threads > 1;
}
