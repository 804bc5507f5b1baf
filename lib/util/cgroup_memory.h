/* The memory that control groups leave to this process. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* In bytes. What the kernel can take back from its cache of files counts as available. */
struct group_memory {
    uint64_t limit, available;
};

/* Calls VISIT for each group with a limit, from our own upwards. GROUPS is as in /proc/self/cgroup,
 * of version 1 or 2, and MOUNT is where they are mounted. */
void cgroup_memory_visit(const char *groups, const char *mount,
                         void (*visit)(void *arg, const struct group_memory *m), void *arg);

/* The lowest limit of any group of PID's, or UINT64_MAX. */
uint64_t cgroup_memory_limit(pid_t pid);

/* That for this process, or all that the host has if that is less. */
uint64_t cgroup_memory_in_all(void);
