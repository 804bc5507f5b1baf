/* A thread that does its owner's reading or writing, which may hang: a user's pipe, a terminal, a
 * file on NFS. The owner queues bytes, and the thread works them off in order.
 *
 * It needs no event loop: the owner waits in io_thread_poll(), or attaches it to one. The calls
 * here are for one thread, and only io_thread_poll() and io_thread_finish() wait. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/util/buf.h"

struct io_thread;
struct loop;

/* These run on the thread. It may outlive its owner, so STATE must not point into that. */
struct io_thread_ops {
    /* Takes what was queued since its last call. */
    void (*work)(void *state, struct buf *queued);

    /* Optional: the last call. If no thread was ever started, the owner's makes it. */
    void (*finish)(void *state);
};

/* These run on the owner's thread, and may not finish the io_thread. */
struct io_owner_ops {
    /* After a call of work() has returned, and after io_thread_wake(). Also at other times. */
    void (*news)(void *owner);

    /* Optional: while no thread can be had, does what it can without waiting, and drops that from
     * QUEUED. Returns whether there is news. */
    bool (*without_thread)(void *owner, struct buf *queued);
};

/* The thread starts when there is work for it, or with io_thread_reserve(). */
struct io_thread *io_thread_create(const struct io_thread_ops *ops, void *state,
                                   const struct io_owner_ops *owner_ops, void *owner);

/* Starts it now, before our tasks can fill the process table. Returns false if that is full. */
bool io_thread_reserve(struct io_thread *t);

/* Lets the thread work off the queue, waits for that until DEADLINE_MS on clock_ms(), and leaves it
 * to itself. Accepts NULL. */
void io_thread_finish(struct io_thread *t, uint64_t deadline_ms);

/* Queues HEAD and BODY as one. The caller bounds the queue. */
void io_thread_add(struct io_thread *t, const void *head, size_t head_len, const void *body,
                   size_t body_len);

/* Whether nothing is queued or in work. Until it next adds, the owner may then use STATE. */
bool io_thread_idle(struct io_thread *t);

/* For how long the queue has waited because no thread can be had, leaving out any time for which
 * this process was stopped. It is above 0 from the first failure on. */
uint64_t io_thread_starved_ms(const struct io_thread *t);

/* Calls work() here and now if the queue is starved, for an owner that has nothing else to do. */
void io_thread_work_here(struct io_thread *t);

/* For work(): there is news before it returns. */
void io_thread_wake(struct io_thread *t);

/* Hands the queue over. Returns -1, or the ms after which both of these are wanted again. */
int io_thread_flush(struct io_thread *t);

/* Calls news(). Wanted whenever io_thread_fd(), which may be -1, is readable. */
void io_thread_serve(struct io_thread *t);
int io_thread_fd(const struct io_thread *t);

/* poll() on the TOTAL entries of FDS, between these calls for each of THREADS that is not NULL. The
 * last COUNT entries are room for those. It may return before TIMEOUT_MS with no event. */
void io_thread_poll(struct io_thread *const *threads, size_t count, struct pollfd *fds,
                    size_t total, int timeout_ms);

/* Has LOOP make these calls, until io_thread_finish(). */
void io_thread_attach(struct io_thread *t, struct loop *loop);

/* For io_thread_attach(): ADDED follows each io_thread_add(), and FINISHED io_thread_finish(). */
void io_thread_observe(struct io_thread *t, void (*added)(void *arg), void (*finished)(void *arg),
                       void *arg);

/* For an owner that wants no news, such as a log. Returns NULL, and makes no call, if no thread can
 * be started. */
struct io_thread *io_thread_start(const struct io_thread_ops *ops, void *state);

/* Adds and flushes. Returns false, and drops TEXT, if T is NULL or more than LIMIT bytes would then
 * be waiting. */
bool io_thread_send(struct io_thread *t, const char *text, size_t limit);
