/* What /proc says of a host's memory and of the processes under each task. Reading it can block,
 * so it is not for the event loop. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* In rising order of interest: a task is in the highest state of any of its processes. */
enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_SLEEPING,
    ACTIVITY_RUNNING,
    ACTIVITY_STOPPED,
    ACTIVITY_BLOCKED /* in the kernel, on a file system or a device */
};

/* A task: its process group, and whatever descends from that. */
struct task_usage {
    pid_t pid; /* set by the caller; 0 for none */
    enum activity activity;
    unsigned processes;
    uint64_t cpu_ms, rss_bytes;
    char waits_for[160]; /* if blocked */
};

struct proc_usage {
    struct task_usage *tasks; /* the caller's */
    size_t count;

    uint64_t memory_total, memory_available; /* bytes; 0 if unknown */
    double memory_pressure; /* percent of the last 10 s; negative if the kernel does not say */
};

void proc_usage_take(struct proc_usage *c);

/* Adds what one of our own threads is doing to the activity of F. */
void proc_usage_add_thread(struct task_usage *f, pid_t thread);
