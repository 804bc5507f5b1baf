/* A task's life, from its start to the moment at which its result may be told. It does no I/O: its
 * driver tells it what has happened and what time it is, and it acts through a table.
 *
 * Left alone, a task is over when its first process has been reaped, all its output has been read,
 * and any work that it left behind has ended. One that is made to end gets a signal, and SIGKILL
 * after a grace. Once its processes are gone, only what is already in its pipes is output.
 *
 * After each call the driver asks task_life_is_over(), and if not, task_life_due(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TASK_GRACE_MS = 3000,
    TASK_KILL_PATIENCE_MS = 5000, /* for a process that is stuck in the kernel */
    TASK_SHORT_WAIT_MS = 1000,
    TASK_LONG_WAIT_MS = 10000
};

/* What holds up a task whose first process has ended. */
enum task_wait {
    TASK_WAITS_FOR_NOTHING,
    TASK_WAITS_FOR_WRITER,
    TASK_WAITS_FOR_WORK
};

/* None may free the task. A driver that ends no task and wants no notices needs none. */
struct task_life_ops {
    /* Sends SIG, or nothing for 0, to all its processes. Returns whether there were any. */
    bool (*signal_all)(void *arg, int sig);

    /* They are gone: read what is in the pipes now, and wait for no writer that is out of reach. */
    void (*stop_output)(void *arg);

    /* Whether a process has the output open, as opposed to its lying unread in the pipes. */
    bool (*has_writer)(void *arg);

    /* Optional: whether it has left work running, for which it is to wait. */
    bool (*has_work)(void *arg);

    /* Optional: called when a wait has become short, and again when it has become long. */
    void (*waiting)(void *arg, enum task_wait what, bool is_long);
};

/* Set the first group, zero the rest, and call task_life_begin(). The second may be read. */
struct task_life {
    const struct task_life_ops *ops;
    void *arg;
    uint64_t timeout_ms; /* 0: none */
    bool all_or_nothing; /* if its first process fails, the rest are killed */
    bool outwaits_stuck; /* it is not over while a process that SIGKILL does not end is left */

    /* A task goes down this list, or stays in the first. */
    enum task_course {
        TASK_LEFT_ALONE,
        TASK_ENDING, /* its processes are killed at KILL_AT */
        TASK_ENDED
    } course;
    bool started, reaped, output_closed, over;
    bool timed_out;
    bool killed;    /* a SIGKILL for its first process was ours */
    bool none_left; /* while it is ENDING: the last look found no process */
    uint64_t began_at, reaped_at, kill_at;

    int status;
    int warning; /* the signal that is still to be sent, before the grace */
    int cut_by;  /* a signal that ended a wait for a writer or for work */
    bool told_to_end;
    unsigned notices;
    uint64_t look_at;
    uint64_t held_ms, held_since;
};

/* Starts the clock of the timeout, or starts it again. */
void task_life_begin(struct task_life *l, uint64_t now);

/* The first process exists. */
void task_life_started(struct task_life *l);

void task_life_reaped(struct task_life *l, int status, uint64_t now);

/* All its output has been read, or is not wanted. */
void task_life_output_closed(struct task_life *l);

/* We cannot take its output for the time between these two, which the timeout leaves out. */
void task_life_hold(struct task_life *l, uint64_t now);
void task_life_release(struct task_life *l, uint64_t now);

/* Ends all its processes, by SIG and then by SIGKILL. Returns false if it was ending or over. */
bool task_life_end(struct task_life *l, int sig, uint64_t now);

/* The same by SIGKILL, which also cuts short the grace of one that was ending. */
bool task_life_kill(struct task_life *l, uint64_t now);

/* A signal from the task's owner. Returns true if the driver is to send it to the task's group: the
 * first process decides what a signal means. Once that has ended, one that asks for the end is not
 * left waiting for a process that ignores it, or that is in another group. */
bool task_life_signal(struct task_life *l, int sig, uint64_t now);

/* Call it at the time that task_life_due() gives, which may be NEVER. Sooner does no harm. */
void task_life_tick(struct task_life *l, uint64_t now);
uint64_t task_life_due(const struct task_life *l, uint64_t now);

enum task_wait task_life_wait(const struct task_life *l);

/* Once it is true, it stays so. */
bool task_life_is_over(struct task_life *l);

/* The first process's wait status. Success needs all the output and all the work, so it does not
 * outlast a signal that cut either short. */
int task_life_status(const struct task_life *l);
