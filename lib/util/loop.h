/* The process's one event loop, on libevent. Any callback may free the object that called it, and
 * freeing an object cancels its callbacks. Every *_free() accepts NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/util/clock.h"

struct loop;
struct spawn_end;
struct timer;
struct watch;
struct work;

/* Also ignores SIGPIPE. */
struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* Runs until loop_stop(). */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* Milliseconds on a clock that leaves out the time for which this process was stopped or
 * starved. Timers run on it, so no deadline passes while we could not have seen the answer. */
uint64_t loop_now(struct loop *loop);

struct timer *timer_new(struct loop *loop, void (*fire)(void *arg), void *arg);
void timer_free(struct timer *t);

/* Each replaces the timer's earlier time. timer_at(NEVER) cancels. */
void timer_at(struct timer *t, uint64_t when_ms);
void timer_in(struct timer *t, uint64_t delay_ms);

/* Fires in this turn of the loop, after the events that are already due. */
void timer_soon(struct timer *t);

enum {
    WATCH_READ = 1,
    WATCH_WRITE = 2
};

/* Level-triggered, and waits for nothing until watch_set(). Free it before closing FD. */
struct watch *watch_new(struct loop *loop, int fd, void (*ready)(void *arg, unsigned events),
                        void *arg);
void watch_set(struct watch *w, unsigned events);
void watch_free(struct watch *w);

/* Calls CAUGHT on the loop for each SIG, until the loop is freed. */
void loop_on_signal(struct loop *loop, int sig, void (*caught)(void *arg, int sig), void *arg);

/* The same for SIGHUP, unless it is ignored, as under nohup. */
void loop_on_hangup(struct loop *loop, void (*caught)(void *arg, int sig), void *arg);

/* Calls ENDED once with the wait status of the child PID. From the first call on, the loop reaps
 * every child of the process, so no other code may wait for one. */
void loop_on_exit(struct loop *loop, pid_t pid, void (*ended)(void *arg, int status), void *arg);
void loop_forget_child(struct loop *loop, pid_t pid);

/* For ENDED: that child's end, with what it has used. */
const struct spawn_end *loop_last_end(const struct loop *loop);

/* Starts reaping without naming a child, as a subreaper must. */
void loop_reap(struct loop *loop);

/* Runs RUN on a thread of its own, for what can hang: DNS, files. Then DONE runs on the loop,
 * exactly once, and frees ARG. After work_abandon() it is called with WANTED false. While no
 * thread can be had, the work waits for one. */
struct work *loop_offload(struct loop *loop, void (*run)(void *arg),
                          void (*done)(void *arg, bool wanted), void *arg);
void work_abandon(struct work *work);
